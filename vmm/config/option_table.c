/* Every option of every command and file, in the order of the help. option.h explains a row. */
#include "config/options.h"
#include "config/parsers.h"
#include "config/server_settings.h"
#include "proto/monitor.h"

#define MAX_PIDS 32768
#define MAX_SANDBOXES 100000
#define MAX_POOL 1024
#define MAX_FORKS 1000
#define MAX_COUNT 1000000

/* Where an option is taken. */
#define SANDBOX (FOR_SANDBOX | FOR_POLICY)
#define SERVER (FOR_SERVE | FOR_SERVER_FILE)

/* What it sets. */
#define OWN(member) offsetof(struct options, member)
#define TASK(member) OWN(config.member)
#define VM(member) TASK(settings.member)
#define CONFIG(member) offsetof(struct config, member)
#define QUOTA(member) offsetof(struct quota, member)

/* How it behaves. */
#define RANGE(low, high) .least = (low), .most = (high)
#define LIST .repetition = REPEAT_ADDS
#define PAIRS .repetition = REPEAT_BY_NAME
#define LIMIT .ceiling = CEILING_AT_MOST
#define GUARD .ceiling = CEILING_GUARD
#define RANKED .ceiling = CEILING_CHOICE
#define GRANT .is_grant = true
#define FIXED_GRANT GRANT, .ceiling = CEILING_ALL

/* What it lets a task do. */
#define DATA_IN (EXPOSES_PRIVATE_DATA | EXPOSES_UNTRUSTED_CONTENT)
#define BOTH_WAYS (EXPOSES_UNTRUSTED_CONTENT | EXPOSES_WAY_OUT)

const struct option option_table[] = {
    /* A sandbox: what it runs, and its files. */
    {"code", "FILE", SANDBOX | FOR_EXEC, parse_text, OWN(code_file),
     "Run Python as a notebook cell; - reads standard input"},
    {"image", "IMAGE", SANDBOX, parse_text, VM(image),
     "The root image: base, python, an imported one, or a path", "python"},
    {"no-entrypoint", NULL, SANDBOX, parse_switch, TASK(program.no_entrypoint),
     "Run COMMAND itself, and not after the image's entrypoint"},
    {"workdir", "DIR|image", SANDBOX | FOR_EXEC, parse_workdir, TASK(program.workdir),
     "The guest's folder to start in, or 'image' for the image's own (default: /task)"},
    {"tty", NULL, FOR_RUN | FOR_EXEC | FOR_POLICY, parse_switch, TASK(program.terminal),
     "Give COMMAND a terminal; --timeout is then 24h by default", .letter = 't'},
    {"root", NULL, SANDBOX, parse_switch, TASK(program.grants_root),
     "Be root in the guest, with a writable copy of the image", GRANT,
     .permits = "be root in its guest"},
    {"in", "PATH", SANDBOX, parse_input, OWN(sources), "Copy a file or folder into /task", LIST,
     .permits = "read these files", .exposures = DATA_IN},
    {"in-as", "NAME=PATH", SANDBOX, parse_named_input, OWN(sources),
     "Copy it into /task under another name", LIST,
     .permits = "read these files, under other names", .exposures = DATA_IN},
    {"workspace", "DIR", SANDBOX, parse_text, TASK(workspace.folder),
     "Copy a project in as /task, and keep its changes for diff and apply",
     .permits = "read this project, and propose changes to it", .exposures = DATA_IN},
    {"exclude", "GLOB", SANDBOX, parse_set, TASK(workspace.exclude),
     "Leave these files of the workspace out", LIST, .ceiling = CEILING_ALL},
    {"include", "GLOB", SANDBOX, parse_set, TASK(workspace.include),
     "Send these although they are ignored, excluded or credentials", LIST, GRANT,
     .permits = "get a project's ignored files and credentials"},
    {"out", "DIR", SANDBOX, parse_text, TASK(out),
     "Receive the files made or changed in /task, and figures",
     .permits = "return files to this folder"},
    {"overwrite", NULL, SANDBOX, parse_switch, TASK(overwrite),
     "Allow an --out folder that is not empty"},
    {"html", NULL, SANDBOX, parse_switch, TASK(program.html),
     "Include HTML results, which can make a browser call out",
     .permits = "return HTML, which can make a browser call out", .exposures = EXPOSES_WAY_OUT},
    {"env", "NAME=VALUE", SANDBOX | FOR_EXEC, parse_variable, OWN(variables),
     "Add a variable to the fixed environment", PAIRS, .ceiling = CEILING_PAIRS},
    {"env-file", "FILE", SANDBOX | FOR_EXEC, parse_variable_file, OWN(variables),
     "Add the variables of a .env file", LIST, .permits = "read the variables of these files",
     .exposures = EXPOSES_PRIVATE_DATA},

    /* Its limits. */
    {"cpus", "N", SANDBOX, parse_count, VM(cpus), "Virtual processors", "1",
     RANGE(1, MONITOR_MAX_CPUS), LIMIT},
    {"memory", "SIZE", SANDBOX, parse_size, VM(memory), "Memory, such as 512M or 2G", "1G",
     RANGE(MONITOR_MIN_MEMORY, MONITOR_MAX_MEMORY), LIMIT},
    {"disk", "SIZE", SANDBOX, parse_size, VM(disk),
     "Writable space (default: half of memory, or 4G on the host)", RANGE(64 * KIB, MAX_DISK),
     LIMIT},
    {"disk-backing", "PLACE", SANDBOX, parse_choice, VM(disk_backing),
     "Where the writable space lies: in memory, or in a nameless host file", "memory",
     .choices = "memory|host", RANKED, GRANT, .permits = "keep its files on the host's disk"},
    {"pids", "N", SANDBOX, parse_count, VM(pids), "Processes and threads", "256",
     RANGE(1, MAX_PIDS), LIMIT},
    {"timeout", "TIME", SANDBOX, parse_time, TASK(timeout_ms),
     "The time from the program's start, such as 90, 1.5s or 2m", "60s", LIMIT},
    {"start-timeout", "TIME", SANDBOX, parse_time, VM(start_timeout_ms),
     "The time for starting the VM, and for a copy that stalls", "60s", LIMIT},
    {"max-output", "SIZE", SANDBOX, parse_size, TASK(max_output),
     "Standard output plus error, or 'unlimited'", "64M", RANGE(0, UNLIMITED), LIMIT},
    {"clip", "SIZE", SANDBOX, parse_size, TASK(clip),
     "With --json, keep only the start and end of each stream", RANGE(2, DEFAULT_MAX_OUTPUT),
     LIMIT},

    /* Its VM. */
    {"accel", "KIND", SANDBOX, parse_choice, VM(accel), "How the VM runs; also MVBOX_ACCEL", "kvm",
     .choices = "kvm|emulated|auto", RANKED, .ranking = "kvm|auto|emulated"},
    {"cold", NULL, SANDBOX, parse_switch, VM(cold), "Boot afresh, and not from a snapshot", GUARD},
    {"private", NULL, SANDBOX, parse_switch, VM(private),
     "Boot afresh, and share no host page with another VM", GUARD},
    {"strict", NULL, SANDBOX, parse_switch, VM(strict),
     "Refuse to run if any layer of protection is missing", GUARD},
    {"kernel", "FILE", SANDBOX | FOR_DOCTOR, parse_text, VM(kernel),
     "Boot another guest kernel: an uncompressed vmlinux or Image"},
    {"debug", NULL, SANDBOX, parse_switch, VM(debug),
     "Boot afresh, and show the guest kernel's log"},
    {"pausable", NULL, SANDBOX, parse_switch, VM(pausable),
     "Permit pause and fork, which write the guest's memory to this host's disk", GRANT,
     .permits = "be paused and forked, which writes its memory to the host's disk"},
    {"save-quota", "SIZE", SANDBOX, parse_size, TASK(save_quota),
     "The space for all saves of its user or tenant", "16G", RANGE(MIB, UNLIMITED), LIMIT},
    {"save-expiry", "TIME", SANDBOX, parse_time, TASK(save_expiry_ms),
     "End a sandbox that stays paused for this long", "7d", LIMIT},

    /* What it may reach. */
    {"allow", "HOST[:PORT]", SANDBOX, parse_allow, TASK(grants),
     "Open a name, *.name, address or CIDR", LIST, GRANT, .permits = "reach hosts",
     .exposures = BOTH_WAYS},
    {"resolve", "HOST=ADDRESS", SANDBOX, parse_resolve, TASK(grants),
     "Pin an allowed name, also to a private address", LIST, FIXED_GRANT,
     .permits = "reach names at pinned addresses, private ones too"},
    {"ca-file", "FILE", SANDBOX, parse_ca_file, TASK(grants),
     "Trust the certificates of a PEM file too", LIST, FIXED_GRANT,
     .permits = "trust further certificates"},
    {"secret", "NAME@HOST[:PORT]", SANDBOX, parse_secret, TASK(grants),
     "Put mvbox's variable NAME into requests to HOST", LIST, FIXED_GRANT,
     .permits = "use secrets at their hosts, without seeing them",
     .exposures = DATA_IN | EXPOSES_WAY_OUT},
    {"secret-file", "NAME=FILE", SANDBOX, parse_secret_file, TASK(grants),
     "Take a secret's value from a file, which is read for each request", PAIRS,
     .ceiling = CEILING_PAIRS},
    {"proxy", "HOST:PORT", SANDBOX, parse_proxy, TASK(grants), "Connect through this HTTP proxy",
     FIXED_GRANT, .permits = "connect through a proxy"},
    {"publish", "[ADDRESS:]HOST:GUEST", SANDBOX, parse_publish, TASK(grants),
     "Lead a TCP port of this host's loopback, or of ADDRESS, to the guest's", LIST, GRANT,
     .letter = 'p', .permits = "take connections on ports of the host", .exposures = BOTH_WAYS},
    {"max-connections", "N", SANDBOX, parse_count, TASK(grants.max_connections),
     "Connections open at once", "256", RANGE(1, MAX_CONNECTIONS), LIMIT},
    {"max-rate", "N", SANDBOX, parse_count, TASK(grants.max_rate), "New connections a second",
     "200", RANGE(1, MAX_COUNT), LIMIT},
    {"max-sent", "SIZE", SANDBOX, parse_size, TASK(grants.max_bytes_sent),
     "Bytes sent to all hosts, or 'unlimited'", "1G", RANGE(0, UNLIMITED), LIMIT},
    {"tool", "NAME=PROGRAM", SANDBOX, parse_tool, TASK(grants),
     "A host program that the guest may call as mvbox-call NAME", PAIRS, GRANT,
     .permits = "call programs on the host", .exposures = DATA_IN},
    {"max-calls", "N", SANDBOX, parse_count, TASK(grants.max_calls), "Calls of tools", "1000",
     RANGE(1, MAX_COUNT), LIMIT},
    {"max-reply", "SIZE", SANDBOX, parse_size, TASK(grants.max_reply), "The size of a tool's reply",
     "16M", RANGE(1, GIB), LIMIT},
    {"call-timeout", "TIME", SANDBOX, parse_time, TASK(grants.call_timeout_ms),
     "The time for one call of a tool", "30s", LIMIT},

    /* What runs before it. */
    {"setup", "COMMAND", SANDBOX, parse_text, TASK(setup),
     "Run this shell command first, with no input, variable, secret or tool",
     .permits = "have this command run first", .exposures = EXPOSES_UNTRUSTED_CONTENT},
    {"setup-allow", "HOST[:PORT]", SANDBOX, parse_setup_allow, TASK(grants),
     "Open a host for the setup alone, and close it for good afterwards", LIST, GRANT,
     .permits = "reach hosts during its setup, before it has any data"},
    {"setup-timeout", "TIME", SANDBOX, parse_time, TASK(setup_timeout_ms), "The time for the setup",
     "10m", LIMIT},

    /* How it is judged and recorded. */
    {"intent", "PURPOSE", SANDBOX, parse_intent, TASK(intent), "What the task is for", "any",
     .choices = "analyze|fetch|build|any", RANKED},
    {"expect", "BEHAVIOUR", SANDBOX, parse_expected, TASK(intent), "Add to what the intent expects",
     LIST, GRANT, .permits = "do more than its intent expects, with no finding"},
    {"on-violation", "ACTION", SANDBOX, parse_stops, TASK(stops),
     "Report it, or stop the task and withhold what it made", "report", .choices = "report|stop",
     RANKED, .ranking = "stop|report"},
    {"decoys", NULL, SANDBOX, parse_switch, OWN(has_decoys),
     "Plant worthless credentials where thieves look", GUARD},
    {"session", "SESSION", SANDBOX, parse_text, TASK(record.tags.session),
     "Tie the record to a session of the caller's", .is_unlisted = true},
    {"label", "NAME=VALUE", SANDBOX, parse_label, TASK(record), "Label the record", PAIRS,
     .ceiling = CEILING_PAIRS},
    {"keep-inputs", "WHEN", SANDBOX, parse_choice, TASK(record.keep_inputs),
     "Copy the inputs into the record", "never", .choices = "never|on-finding|always"},
    {"no-excerpts", NULL, SANDBOX, parse_switch, TASK(record.omits_excerpts),
     "Quote no input when saying where a finding's host or path stands", GUARD},
    {"alert", "PROGRAM", SANDBOX, parse_text, TASK(record.alert),
     "Run this at each violation, with the finding on its standard input"},
    {"policy", "FILE", FOR_SANDBOX, parse_text, OWN(policy_file),
     "Read these options from YAML or JSON; flags can only narrow them",
     .repetition = REPEAT_REFUSED},
    {"json", NULL, SANDBOX | FOR_EXEC, parse_switch, OWN(json),
     "Print the result object in place of the streams"},
    {"result", "FILE", SANDBOX, parse_text, TASK(result_file),
     "Write the result object to a file, beside the streams", .is_unlisted = true},

    /* mvbox start, exec and cp */
    {"name", "NAME", FOR_START, parse_sandbox_name, TASK(name), "A name to use in place of its id"},
    {"lifetime", "TIME", FOR_START, parse_time, TASK(lifetime_ms),
     "Stop the sandbox after this time", "1h"},
    {"timeout", "TIME", FOR_EXEC, parse_time, TASK(timeout_ms),
     "The time for this job (default: the sandbox's --timeout)"},
    {"overwrite", NULL, FOR_COPY, parse_switch, TASK(overwrite), "Replace files of this host"},

    /* mvbox pool */
    {"size", "N", FOR_POOL, parse_count, TASK(pool.size), "How many unused VMs to keep",
     RANGE(1, MAX_POOL)},
    {"commands", NULL, FOR_POOL, parse_switch, TASK(pool.for_commands),
     "Keep them for commands, and so without the image's modules loaded"},
    {"attach", "PID", FOR_EXEC, parse_count, OWN(attach),
     "Take up a command that has been through a pause or a fork", RANGE(1, INT32_MAX)},
    {"count", "N", FOR_FORK, parse_count, OWN(forks), "How many sandboxes to make", "1",
     RANGE(1, MAX_FORKS)},

    /* mvbox mcp */
    {"import-from", "DIR", FOR_MCP, parse_set, OWN(mcp.folders),
     "Let the tool import_file copy from this host folder", LIST},
    {"max-text", "SIZE", FOR_MCP, parse_size, OWN(mcp.max_text), "The most text in one result",
     "16K", RANGE(KIB, 16 * MIB), .wanted = "a size from 1K to 16M"},
    {"lifetime", "TIME", FOR_MCP, parse_time, OWN(mcp.lifetime_ms),
     "Replace the sandbox with a new one after this time", "24h"},

    /* mvbox diff and apply */
    {"stat", NULL, FOR_DIFF, parse_switch, OWN(review.stat), "Only count the changed lines"},
    {"trust", "PATH", FOR_APPLY, parse_set, OWN(review.trusted),
     "Apply this file too, although it is held back", LIST},

    /* mvbox doctor */
    {"full", NULL, FOR_DOCTOR, parse_switch, OWN(full),
     "Also run and time a set of real tasks, and describe the host for a bug report"},
    {"kernel-config", "FILE", FOR_DOCTOR, parse_text, OWN(kernel_config),
     "Check a guest kernel's .config; without --kernel, check only that"},

    /* mvbox audit, ps and kill */
    {"session", "SESSION", FOR_RECORD_FILTER, parse_set, OWN(filter.sessions),
     "Select those of this session", LIST},
    {"label", "NAME=VALUE", FOR_RECORD_FILTER, parse_label_filter, OWN(filter.labels),
     "Select those with this label", LIST},
    {"tenant", "NAME", FOR_RECORD_FILTER | FOR_TENANT_FILTER, parse_set, OWN(filter.tenants),
     "Select those of this tenant", LIST},
    {"verdict", "VERDICT", FOR_RECORD_FILTER, parse_set, OWN(filter.verdicts),
     "Select those with this verdict", .choices = "clean|suspicious|violation|incomplete", LIST},
    {"rule", "RULE", FOR_RECORD_FILTER, parse_set, OWN(filter.rules),
     "Select those with a finding of this rule", LIST},
    {"since", "TIME", FOR_RECORD_FILTER | FOR_FOLLOW, parse_timestamp, OWN(filter.since),
     "Select those begun since an age such as 2h, or 2026-01-31[T12:00] in UTC"},
    {"until", "TIME", FOR_RECORD_FILTER, parse_timestamp, OWN(filter.until),
     "Select those begun before this age or time"},
    {"findings", NULL, FOR_SHOW, parse_switch, OWN(audit.only_findings),
     "Show only the findings, the gravest first"},
    {"all", NULL, FOR_SHOW, parse_switch, OWN(audit.shows_all),
     "Show each of the routine lookups that libraries make"},
    {"html", "FILE", FOR_REPORT, parse_text, OWN(audit.html),
     "Where to write the page; - is standard output"},
    {"key", "FILE", FOR_VERIFY, parse_text, OWN(audit.key),
     "Trust only these public keys, from 'mvbox audit key export'"},
    {"cursor", "FILE", FOR_FOLLOW, parse_text, OWN(audit.cursor),
     "Go on from where this file says, and keep it up to date"},
    {"format", "FORMAT", FOR_FOLLOW, parse_choice, OWN(audit.format),
     "The record's own events, or those of OCSF", "json", .choices = "json|ocsf"},
    {"once", NULL, FOR_FOLLOW, parse_switch, OWN(audit.once), "End when there is nothing new"},
    {"older-than", "TIME", FOR_PRUNE, parse_timestamp, OWN(audit.older_than),
     "Remove those begun before an age such as 30d, or a date"},
    {"max-size", "SIZE", FOR_PRUNE, parse_size, OWN(audit.max_size),
     "Remove the oldest, until the rest fit in this", "unlimited", RANGE(0, UNLIMITED)},
    {"dry-run", NULL, FOR_PRUNE, parse_switch, OWN(audit.dry_run),
     "Only say what would be removed"},

    /* mvbox image */
    {"ref", "TAG", FOR_IMPORT, parse_text, OWN(image.ref),
     "Which image to take, if SOURCE holds several"},
    {"id", "DIGEST", FOR_IMPORT, parse_image_id, OWN(image.id), "Refuse an image with another id"},
    {"insecure", NULL, FOR_IMPORT, parse_switch, OWN(image.insecure),
     "Allow a registry with plain HTTP or an unknown certificate"},
    {"from", "IMAGE", FOR_BUILD, .help = "The image to build on (default: python)",
     .alias = "image"},
    {"preload", "MODULE", FOR_BUILD, parse_modules, OWN(image.preload),
     "Have Python import this module ahead of each cell", LIST},
    {"max-size", "SIZE", FOR_IMPORT | FOR_BUILD, parse_size, OWN(image.max_size),
     "The size of all files together", "16G", RANGE(0, UNLIMITED)},
    {"max-files", "N", FOR_IMPORT | FOR_BUILD, parse_count, OWN(image.max_files),
     "The number of files", "1000000", RANGE(0, UNLIMITED), .wanted = "a number"},
    {"quiet", NULL, FOR_IMPORT | FOR_BUILD | FOR_EXPORT, parse_switch, OWN(image.quiet),
     "Show no progress"},

    /* mvbox serve */
    {"config", "FILE", FOR_SERVE, parse_string, CONFIG(file),
     "Read tenants and these options from YAML or JSON"},
    {"check", NULL, FOR_SERVE, parse_switch, CONFIG(only_checks),
     "Only check the configuration, and say what it grants each tenant"},
    {"listen", "ADDRESS", SERVER, parse_string, CONFIG(listen),
     "ADDRESS:PORT, or a port on loopback", "127.0.0.1:8700"},
    {"domain", "NAME[:PORT]", SERVER, parse_domain, CONFIG(domain),
     "Reach a sandbox's port at the host PORT-ID.NAME"},
    {"tls-certificate", "FILE", SERVER, parse_string, CONFIG(certificate),
     "Speak HTTPS, with this PEM chain"},
    {"tls-key", "FILE", SERVER, parse_string, CONFIG(private_key),
     "The certificate's private key, in PEM"},
    {"max-sandboxes", "N", SERVER, parse_count, CONFIG(max_sandboxes), "Sandboxes at once", "64",
     RANGE(1, MAX_SANDBOXES)},
    {"max-memory", "SIZE", SERVER, parse_size, CONFIG(max_memory),
     "The memory of all sandboxes (default: 3/4 of the host's)", RANGE(KIB, UNLIMITED)},
    {"max-connections", "N", SERVER, parse_count, CONFIG(max_connections), "Connections at once",
     "1024", RANGE(1, MAX_COUNT)},
    {"max-request", "SIZE", SERVER, parse_size, CONFIG(max_request),
     "The size of one request (default: 64M)", RANGE(KIB, GIB)},
    {"max-upload", "SIZE", SERVER, parse_size, CONFIG(max_upload),
     "The size of one upload (default: --max-request if given)", RANGE(KIB, UNLIMITED)},
    {"request-timeout", "TIME", SERVER, parse_time, CONFIG(request_timeout_ms),
     "The time for a client to send a request, or to read on", "60s"},
    {"drain-timeout", "TIME", SERVER, parse_time, CONFIG(drain_timeout_ms),
     "How long sandboxes live on after SIGTERM", "30s"},
    {"policy", "FILE", FOR_SERVE, parse_string, CONFIG(policy),
     "The policy of " KEY_VARIABLE "'s sandboxes"},
    {"image", "[TEMPLATE=]IMAGE", FOR_SERVE, parse_template, CONFIG(images),
     "An image for those sandboxes, in place of base and python", PAIRS},
    {"variable", "NAME", FOR_SERVE, parse_variable_name, CONFIG(variables),
     "Pass a variable of the server's to their alert program", LIST},
    {"pool", "N", FOR_SERVE, parse_count, CONFIG(pool),
     "Unused VMs to keep for each of their templates", RANGE(0, MAX_POOL)},
    {"metrics-keys", "HASH", FOR_SERVER_FILE, parse_key_hash, CONFIG(metrics_keys), LIST},

    /* A tenant in the server's configuration. docs/serve.md describes these. */
    {"keys", "HASH", FOR_TENANT_FILE, parse_key_hash, QUOTA(keys), LIST},
    {"policy", "FILE", FOR_TENANT_FILE, parse_string, QUOTA(policy)},
    {"images", "[TEMPLATE=]IMAGE", FOR_TENANT_FILE, parse_template, QUOTA(images), PAIRS},
    {"variables", "NAME", FOR_TENANT_FILE, parse_variable_name, QUOTA(variables), LIST},
    {"max-sandboxes", "N", FOR_TENANT_FILE, parse_count, QUOTA(max_sandboxes), .fallback = "16",
     RANGE(1, MAX_SANDBOXES)},
    {"max-memory", "SIZE", FOR_TENANT_FILE, parse_size, QUOTA(max_memory), .fallback = "unlimited",
     RANGE(KIB, UNLIMITED)},
    {"max-lifetime", "TIME", FOR_TENANT_FILE, parse_time, QUOTA(max_lifetime_ms),
     .fallback = "24h"},
    {"max-records", "SIZE", FOR_TENANT_FILE, parse_size, QUOTA(max_records), .fallback = "1G",
     RANGE(KIB, UNLIMITED)},
    {"max-requests", "N", FOR_TENANT_FILE, parse_count, QUOTA(max_requests), .fallback = "256",
     RANGE(1, MAX_COUNT)},
    {"pool", "N", FOR_TENANT_FILE, parse_count, QUOTA(pool), RANGE(0, MAX_POOL)},
    {"share-pages", NULL, FOR_TENANT_FILE, parse_switch, QUOTA(shares_pages)},

    /* Many commands. */
    {"json", NULL, FOR_JSON, parse_switch, OWN(json), "Print JSON"},
    {"help", NULL, FOR_ALL, parse_switch, OWN(help), "Show this help", .letter = 'h'},
    {NULL},
};
