#include "config/option.h"

#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "base/units.h"
#include "config/envfile.h"
#include "config/options.h"
#include "proto/monitor.h"

#define MAX_TIME_MS (UINT64_C(30) * 24 * 3600 * 1000)
#define MAX_PIDS 32768
#define MAX_COUNT 1000000

static void *field(struct options *options, const struct option *option)
{
    return (char *)options + option->field;
}

static bool parse_switch(struct options *options, const struct option *option, const char *value,
                         struct error *error)
{
    *(bool *)field(options, option) = true;
    return !value || misused(error, "--%s takes no value", option->name);
}

static bool parse_text(struct options *options, const struct option *option, const char *value,
                       struct error *error)
{
    *(const char **)field(options, option) = value;
    return *value ||
           misused(error, "--%s needs a %s, and it is empty", option->name, option->value);
}

static bool within(const struct option *option, uint64_t value)
{
    return value >= option->least && value <= option->most;
}

static bool parse_count(struct options *options, const struct option *option, const char *value,
                        struct error *error)
{
    uint64_t *count = field(options, option);
    return (units_parse_count(value, count) && within(option, *count)) ||
           misused(error, "--%s is '%s': give a number from %" PRIu64 " to %" PRIu64, option->name,
                   value, option->least, option->most);
}

static bool parse_size(struct options *options, const struct option *option, const char *value,
                       struct error *error)
{
    uint64_t *size = field(options, option);
    if (option->most == UNLIMITED && strcmp(value, "unlimited") == 0) {
        *size = UNLIMITED;
        return true;
    }
    if (!units_parse_size(value, size))
        return misused(error, "--%s is '%s': give a size such as 512M or 2G", option->name, value);
    return within(option, *size) ||
           misused(error, "--%s is '%s', which is %s: give a size from %s to %s", option->name,
                   value, SIZE_TEXT(*size), SIZE_TEXT(option->least), SIZE_TEXT(option->most));
}

static bool parse_time(struct options *options, const struct option *option, const char *value,
                       struct error *error)
{
    uint64_t *time = field(options, option);
    return (units_parse_time(value, time) && *time > 0 && *time <= MAX_TIME_MS) ||
           misused(error, "--%s is '%s': give a time such as 90, 1.5s or 2m, from 1ms to 720h",
                   option->name, value);
}

static bool parse_accel(struct options *options, const struct option *option, const char *value,
                        struct error *error)
{
    static const char *const names[] = {
        [ACCEL_KVM] = "kvm", [ACCEL_EMULATED] = "emulated", [ACCEL_AUTO] = "auto"};
    (void)option;
    for (size_t i = 0; i < COUNT(names); i++) {
        if (strcmp(value, names[i]) == 0) {
            options->plan.settings.accel = (enum accel)i;
            return true;
        }
    }
    return misused(error, "--accel or MVBOX_ACCEL is '%s': give kvm, emulated or auto", value);
}

static void add_source(struct options *options, const char *path, const char *name)
{
    buffer_append(&options->sources, &(struct pack_source){path, name}, sizeof(struct pack_source));
}

/* A path that ends in "." or ".." has no name of its own, so, as with cp, its contents are
 * copied. */
static bool parse_input(struct options *options, const struct option *option, const char *value,
                        struct error *error)
{
    size_t end = strlen(value);
    if (end == 0)
        return misused(error, "--%s needs a path, and it is empty", option->name);
    while (end > 0 && value[end - 1] == '/')
        end--;
    const char *slash = memrchr(value, '/', end), *name = slash ? slash + 1 : value;
    size_t size = (size_t)(value + end - name);
    add_source(options, value, tree_path_is_valid(name, size) ? must(strndup(name, size)) : "");
    return true;
}

static bool parse_named_input(struct options *options, const struct option *option,
                              const char *value, struct error *error)
{
    const char *equals = strchr(value, '=');
    if (!equals || !equals[1] || !tree_path_is_valid(value, (size_t)(equals - value)))
        return misused(error,
                       "--%s is '%s': give NAME=PATH, where NAME is a path within /task, such as "
                       "data/orders.csv",
                       option->name, value);
    add_source(options, equals + 1, must(strndup(value, (size_t)(equals - value))));
    return true;
}

static bool parse_variable(struct options *options, const struct option *option, const char *value,
                           struct error *error)
{
    /* What follows the name may be a secret, so it is not quoted. */
    size_t size = strcspn(value, "=");
    if (size == 0 || !value[size])
        return misused(error, "--%s needs NAME=VALUE; no variable is inherited", option->name);
    buffer_append(&options->variables, &value, sizeof value);
    return true;
}

static bool parse_variable_file(struct options *options, const struct option *option,
                                const char *value, struct error *error)
{
    (void)option;
    return envfile_read(value, &options->variables, error);
}

static bool parse_label(struct options *options, const struct option *option, const char *value,
                        struct error *error)
{
    return record_settings_add_label(field(options, option), value, error);
}

#define GRANT_PARSER(name)                                                                         \
    static bool parse_##name(struct options *options, const struct option *option,                 \
                             const char *value, struct error *error)                               \
    {                                                                                              \
        (void)option;                                                                              \
        return grants_##name(&options->plan.grants, value, error);                                 \
    }
GRANT_PARSER(allow)
GRANT_PARSER(resolve)
GRANT_PARSER(ca_file)
GRANT_PARSER(secret)
GRANT_PARSER(tool)
GRANT_PARSER(proxy)

static bool parse_intent(struct options *options, const struct option *option, const char *value,
                         struct error *error)
{
    return intent_choose(field(options, option), value, error);
}

static bool parse_expected(struct options *options, const struct option *option, const char *value,
                           struct error *error)
{
    return intent_extend(field(options, option), value, error);
}

static bool parse_reaction(struct options *options, const struct option *option, const char *value,
                           struct error *error)
{
    options->plan.stops = strcmp(value, "stop") == 0;
    return options->plan.stops || strcmp(value, "report") == 0 ||
           misused(error, "--%s is '%s': give report or stop", option->name, value);
}

static bool parse_keep(struct options *options, const struct option *option, const char *value,
                       struct error *error)
{
    return record_settings_set_keep(field(options, option), value, error);
}

#define PLAN(member) offsetof(struct options, plan.member)
#define SETTING(member) PLAN(settings.member)
#define GRANT(member) PLAN(grants.member)
#define OWN(member) offsetof(struct options, member)

const struct option option_table[] = {
    {"code", "FILE", "Run Python as a notebook cell; - reads standard input", parse_text,
     OWN(code_file)},
    {"image", "NAME|PATH", "The root image: base, python, an imported one, or a path", parse_text,
     SETTING(image), "python"},
    {"no-entrypoint", NULL, "Run COMMAND itself, and not after the image's entrypoint",
     parse_switch, PLAN(program.no_entrypoint)},
    {"in", "PATH", "Copy a file or folder into /task; repeatable", parse_input,
     .ceiling = CEILING_SOME},
    {"in-as", "NAME=PATH", "The same, under another name", parse_named_input,
     .ceiling = CEILING_SOME},
    {"out", "DIR", "Receive the files made or changed in /task, and figures", parse_text,
     PLAN(out)},
    {"overwrite", NULL, "Allow an --out folder that is not empty", parse_switch, PLAN(overwrite)},
    {"html", NULL, "Include HTML results, which can make a browser call out", parse_switch,
     PLAN(program.html)},
    {"env", "NAME=VALUE", "Add a variable to the fixed environment; repeatable", parse_variable,
     .ceiling = CEILING_PAIRS},
    {"env-file", "FILE", "Add the variables of a .env file", parse_variable_file,
     .ceiling = CEILING_SOME},

    {"cpus", "N", "Virtual processors", parse_count, SETTING(cpus), "1", 1, MONITOR_MAX_CPUS,
     CEILING_AT_MOST},
    {"memory", "SIZE", "Memory, such as 512M or 2G", parse_size, SETTING(memory), "1G",
     MONITOR_MIN_MEMORY, MONITOR_MAX_MEMORY, CEILING_AT_MOST},
    {"disk", "SIZE", "Writable space, a part of memory (default: half of it)", parse_size,
     SETTING(disk), NULL, 64 * KIB, MONITOR_MAX_MEMORY, CEILING_AT_MOST},
    {"pids", "N", "Processes and threads", parse_count, SETTING(pids), "256", 1, MAX_PIDS,
     CEILING_AT_MOST},
    {"timeout", "TIME", "From the program's start, such as 90, 1.5s or 2m", parse_time,
     PLAN(timeout_ms), "60s", .ceiling = CEILING_AT_MOST},
    {"start-timeout", "TIME", "For starting the VM, and for a copy that stalls", parse_time,
     SETTING(start_timeout_ms), "60s", .ceiling = CEILING_AT_MOST},
    {"max-output", "SIZE", "Standard output plus error, or 'unlimited'", parse_size,
     PLAN(max_output), "64M", 0, UNLIMITED, CEILING_AT_MOST},

    {"accel", "KIND", "kvm, emulated or auto; also MVBOX_ACCEL", parse_accel, 0, "kvm",
     .ceiling = CEILING_CHOICE, .choices = "kvm auto emulated "},
    {"cold", NULL, "Boot afresh, and not from a snapshot", parse_switch, SETTING(cold),
     .ceiling = CEILING_GUARD},
    {"private", NULL, "Boot afresh, and share no host page with another VM", parse_switch,
     SETTING(private), .ceiling = CEILING_GUARD},
    {"strict", NULL, "Refuse to run if any layer of protection is missing", parse_switch,
     SETTING(strict), .ceiling = CEILING_GUARD},
    {"kernel", "FILE", "Another guest kernel, as an uncompressed vmlinux", parse_text,
     SETTING(kernel)},
    {"debug", NULL, "Boot afresh, and show the guest kernel's log", parse_switch, SETTING(debug)},

    {"allow", "HOST[:PORT]", "Open a name, *.name, address or CIDR; repeatable", parse_allow,
     .ceiling = CEILING_GRANT},
    {"resolve", "HOST=ADDRESS", "Pin an allowed name, also to a private address", parse_resolve,
     .ceiling = CEILING_ALL},
    {"ca-file", "FILE", "Trust the certificates of a PEM file too", parse_ca_file,
     .ceiling = CEILING_ALL},
    {"secret", "NAME@HOST[:PORT]", "Put mvbox's variable NAME into requests to HOST", parse_secret,
     .ceiling = CEILING_ALL},
    {"proxy", "HOST:PORT", "Connect through this HTTP proxy", parse_proxy, .ceiling = CEILING_ALL},
    {"max-connections", "N", "Connections open at once", parse_count, GRANT(max_connections), "256",
     1, MAX_CONNECTIONS, CEILING_AT_MOST},
    {"max-rate", "N", "New connections a second", parse_count, GRANT(max_rate), "200", 1, MAX_COUNT,
     CEILING_AT_MOST},
    {"max-sent", "SIZE", "Bytes sent to all hosts, or 'unlimited'", parse_size,
     GRANT(max_bytes_sent), "1G", 0, UNLIMITED, CEILING_AT_MOST},
    {"tool", "NAME=PROGRAM", "A host program that the guest may call: mvbox-call NAME", parse_tool,
     .ceiling = CEILING_GRANT},
    {"max-calls", "N", "Calls of tools", parse_count, GRANT(max_calls), "1000", 1, MAX_COUNT,
     CEILING_AT_MOST},
    {"max-reply", "SIZE", "A tool's reply", parse_size, GRANT(max_reply), "16M", 1, GIB,
     CEILING_AT_MOST},
    {"call-timeout", "TIME", "For one call of a tool", parse_time, GRANT(call_timeout_ms), "30s",
     .ceiling = CEILING_AT_MOST},

    {"intent", "PURPOSE", "What the task is for: analyze, fetch, build or any", parse_intent,
     PLAN(intent), "any", .ceiling = CEILING_CHOICE, .choices = "analyze fetch build any "},
    {"expect", "BEHAVIOUR", "Add to what the intent expects; repeatable", parse_expected,
     PLAN(intent), .ceiling = CEILING_GRANT},
    {"on-violation", "ACTION", "report, or stop the task and withhold what it made", parse_reaction,
     0, "report", .ceiling = CEILING_CHOICE, .choices = "stop report "},
    {"decoys", NULL, "Plant worthless credentials where thieves look", parse_switch,
     OWN(has_decoys), .ceiling = CEILING_GUARD},
    {"session", "ID", "Tie the record to a session of the caller's", parse_text,
     PLAN(record.tags.session)},
    {"label", "NAME=VALUE", "Label the record; repeatable", parse_label, PLAN(record),
     .ceiling = CEILING_PAIRS},
    {"keep-inputs", "WHEN", "Copy the inputs into the record: never, on-finding or always",
     parse_keep, PLAN(record), "never"},
    {"alert", "PROGRAM", "Run at each violation, with the finding on its standard input",
     parse_text, PLAN(record.alert)},

    {"policy", "FILE", "These settings in YAML or JSON; flags can only narrow it", parse_text,
     OWN(policy_file), .ceiling = CEILING_NO_KEY},
    {"json", NULL, "Print the result object in place of the streams", parse_switch, OWN(json)},
    {"result", "FILE", "Write the result object to a file, beside the streams", parse_text,
     PLAN(result_file)},
    {"help", NULL, "Show this", parse_switch, OWN(help), .ceiling = CEILING_NO_KEY},
    {NULL},
};

const struct option *option_find(const char *name, size_t size)
{
    for (const struct option *option = option_table; option->name; option++)
        if (strlen(option->name) == size && memcmp(option->name, name, size) == 0)
            return option;
    return NULL;
}
