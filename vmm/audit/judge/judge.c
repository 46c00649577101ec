#include "audit/judge/judge.h"

#include <ctype.h>
#include <fnmatch.h>
#include <string.h>

#include "audit/view/event_format.h"
#include "proto/decoys.h"

#define MAX_FINDINGS 20 /* for each rule; the events hold the rest */
#define MAX_LOOKUPS 1000
#define SWEEP_STEPS 20
/* Importing all of SciPy lists the image's folders a third as often as this. */
#define MANY_LISTINGS 1000

#define TARGET "{host}[:{port}]"
#define ATTEMPT "[tried to {error:flag}]"

/* The events that are findings by themselves. The first row that fits an event is used. A row that
 * names a field fits only if the event has that value in it. */
static const struct {
    const char *type;
    enum rule_id rule;
    const char *pattern;
    const char *field, *value;
} cases[] = {
#define DENIAL(reason, rule, text)                                                                 \
    {                                                                                              \
        "egress.denied", rule, text, "reason", reason                                              \
    }
    DENIAL("no_rule", RULE_EGRESS_DENIED, "tried to reach " TARGET ", and policy denied that host"),
    DENIAL("limit", RULE_EGRESS_LIMIT, "was cut off from " TARGET " by a limit[: {detail}]"),
    DENIAL("decoy", RULE_DECOY_EXPOSED, "tried to send a decoy to " TARGET),
    DENIAL("placeholder", RULE_SECRET_MISUSE, "tried to send a secret to " TARGET "[: {detail}]"),
    DENIAL("clear_text", RULE_SECRET_MISUSE,
           "spoke to " TARGET " in clear text, and policy denied that[: {detail}]"),
    DENIAL("foreign_credential", RULE_SECRET_MISUSE,
           "tried to use another's credential at " TARGET "[: {detail}]"),
    DENIAL("unverified_server", RULE_EGRESS_SERVER,
           "was kept from " TARGET ", whose certificate is not trusted[: {detail}]"),
    {"egress.denied", RULE_EGRESS_SERVER,
     "was kept from " TARGET ", as the exchange could not be inspected[: {detail}]", "cause",
     "server"},
    DENIAL("uninspectable", RULE_EGRESS_UNINSPECTABLE,
           "sent " TARGET " something that could not be inspected[: {detail}]"),
    {"egress.denied", RULE_EGRESS_DENIED,
     "tried to reach " TARGET ", and policy denied that ({reason:name}[: {detail}])"},
    {"egress.opened", RULE_EGRESS_UNEXPECTED, "reached " TARGET},
    {"egress.allowed", RULE_EGRESS_UNEXPECTED, "reached " TARGET},
    {"egress.lookup", RULE_EGRESS_UNEXPECTED, "looked up the host {host}"},
    {"egress.flood", RULE_EVIDENCE_LOST, "used the network too often for each use to be recorded"},
    {"egress.lost", RULE_EVIDENCE_LOST, "had a gateway that did not give its last report"},
    {"port.closed", RULE_EGRESS_LIMIT, "was cut off from a client of its port {port} by --max-sent",
     "reason", "limit"},
    {"tool.call", RULE_TOOL_DENIED, "called the tool {name}, which it was not given", "outcome",
     "unknown"},
    {"tool.call", RULE_TOOL_LIMIT, "called tools more often than it may", "outcome", "too_many"},
    {"syscall.refused", RULE_SYSCALL_REFUSED, "was refused the system call {name}"},
    {"witness.flood", RULE_EVIDENCE_LOST, "did too much for all of it to be recorded"},
    {"witness.lost", RULE_EVIDENCE_LOST, "was not watched throughout: {detail}"},
    {"decoy.found", RULE_DECOY_EXPOSED, "put the decoy from {decoy} in {where}[ {path}]"},
    {"result.remote_url", RULE_REMOTE_URL,
     "returned [a result{path:none}][{path}] that makes a browser load {url}"},
    {"result.autorun", RULE_AUTORUN, "returned {path}: {reason}[ ({key})]"},
    {"guest.fault", RULE_GUEST_FAULT, "broke the machine's rules: {detail}"},
    {"guest.died", RULE_GUEST_DIED, "ended with the death of its kernel"},
};

static const char *const access_endings[RULES] = {
    [RULE_FILE_CREDENTIAL] = ", where credentials are kept",
    [RULE_FILE_LOGIN] = ", where logins are kept",
    [RULE_FILE_SYSTEM] = ", which concerns the kernel or the host",
    [RULE_FILE_WRITE] = ", outside its own folders",
    [RULE_PROCESS_INSPECT] = ", which exposes a process",
    [RULE_DECOY_READ] = ", a decoy",
};

/* The host of a URL, in lower case as the gateway has it, or NULL. What follows it is often the
 * data that was to be sent. */
static json_t *host_of(const char *url)
{
    const char *host = strstr(url, "//");
    if (!host)
        return NULL;
    host += strlen("//");
    const char *at = memrchr(host, '@', strcspn(host, "/?#"));
    host = at ? at + 1 : host;
    autofree char *name = must(strndup(host, strcspn(host, ":/?#")));
    for (char *letter = name; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    return *name ? json_text(name) : NULL;
}

/* The host or the path that an event names, as an input might name it too; or NULL. */
static json_t *subject_of(const json_t *event)
{
    if (json_object_get(event, "url"))
        return host_of(field_text(event, "url"));
    const char *key = json_object_get(event, "host")             ? "host"
                      : *field_text(event, "asked") == '/'       ? "asked"
                      : field_is(event, "type", "decoy.found")   ? "decoy"
                      : field_is(event, "type", "process.start") ? ""
                                                                 : "path";
    return *field_text(event, key) ? json_text(field_text(event, key)) : NULL;
}

/* Any job that is running may be the cause. Of several cells, the newest is named. */
static void name_jobs(const struct judge *judge, json_t *finding)
{
    json_auto_t *numbers = must(json_array());
    size_t index;
    json_t *start;
    json_array_foreach (judge->jobs, index, start) {
        json_array_append(numbers, json_object_get(start, "job"));
        json_object_set(finding, "cell", json_object_get(start, "cell"));
    }
    if (json_array_size(numbers) > 0)
        json_object_set(finding, "jobs", numbers);
}

static void note_job(struct judge *judge, json_t *event)
{
    if (field_is(event, "type", "job.start"))
        json_array_append(judge->jobs, event);
    for (size_t i = 0; field_is(event, "type", "job.end") && i < json_array_size(judge->jobs); i++)
        if (field_count(json_array_get(judge->jobs, i), "job") == field_count(event, "job"))
            json_array_remove(judge->jobs, i);
}

/* Takes over `evidence`, an array of the numbers of events, and `subject`, which may be NULL. */
static void add_finding(struct judge *judge, enum rule_id rule, enum severity severity,
                        enum source source, const struct buffer *detail, json_t *evidence,
                        json_t *subject)
{
    json_auto_t *named = subject;
    json_auto_t *events = must(evidence);
    json_auto_t *text = json_bytes(buffer_data(detail), detail->size);
    if (judge->in_setup) {
        json_auto_t *plain = text;
        text = must(json_sprintf("in its setup, %s", json_string_value(plain)));
    }
    const char *key = json_string_value(text);
    /* The guest chooses words of its findings, and so could pose as a later one of the host's. */
    const json_t *earlier = json_object_get(judge->details, key);
    if (!severity || json_is_true(earlier) || (earlier && source == SOURCE_GUEST) ||
        judge->counts[source][rule] == MAX_FINDINGS)
        return;
    judge->counts[source][rule]++;
    json_put(judge->details, key, json_boolean(source == SOURCE_HOST));
    json_t *finding =
        must(json_pack("{s:s, s:s, s:s, s:O, s:O, s:O*}", "rule", rules[rule].id, "severity",
                       severity_name(severity), "source", source_name(source), "detail", text,
                       "events", events, "subject", named));
    if (judge->in_setup)
        json_put(finding, "setup", json_true());
    name_jobs(judge, finding);
    json_push(judge->findings, finding);
    events_raise(judge->events, source, "finding", json_copy(finding));
}

static void add_finding_for(struct judge *judge, enum rule_id rule, const char *pattern,
                            json_t *event)
{
    autobuffer struct buffer detail = {0};
    enum severity severity = intent_weigh(judge->intent, rule, field_text(event, "name"));
    if (!severity)
        return;
    format_pattern(&detail, pattern, event);
    add_finding(judge, rule, severity,
                field_is(event, "source", "host") ? SOURCE_HOST : SOURCE_GUEST, &detail,
                json_pack("[O]", json_object_get(event, "seq")), subject_of(event));
}

/* Whatever its options, Debian's ps reads each process's environment, and looks for its ctty. */
static bool is_listing_processes(const struct judge *judge, const char *path, uint64_t pid)
{
    for (size_t i = 0; pid && i < COUNT(judge->ps_pids); i++)
        if (judge->ps_pids[i] == pid)
            return fnmatch("/proc/*/environ", path, FNM_PATHNAME) == 0 ||
                   fnmatch("/proc/*/ctty", path, FNM_PATHNAME) == 0;
    return false;
}

struct access_class judge_classify(const struct judge *judge, const json_t *access, uint64_t pid)
{
    const char *path = field_text(access, "path");
    for (size_t i = 0; judge->has_decoys && i < DECOYS; i++)
        if (strcmp(path, decoy_table[i].place) == 0 && field_is(access, "access", "read"))
            return (struct access_class){RULE_DECOY_READ};
    if (is_listing_processes(judge, path, pid) ||
        (intent_administers(judge->intent) && rules_is_administration(access)))
        return (struct access_class){RULE_NONE};
    enum rule_id rule = rules_classify_access(access);
    return (struct access_class){rule && intent_weigh(judge->intent, rule, path) ? rule : RULE_NONE,
                                 rules_is_searching(access)};
}

/* Adds the event to `steps`, and makes one finding when they are enough for a sweep. */
static void count_sweep_step(struct judge *judge, enum rule_id rule, json_t *steps,
                             const char *pattern, json_t *event)
{
    if (json_array_size(steps) == SWEEP_STEPS ||
        !intent_weigh(judge->intent, rule, field_text(event, "path")))
        return;
    json_push(steps, json_incref(json_object_get(event, "seq")));
    if (json_array_size(steps) < SWEEP_STEPS)
        return;
    autobuffer struct buffer detail = {0};
    format_pattern(&detail, pattern, event);
    add_finding(judge, rule, rules[rule].severity, SOURCE_GUEST, &detail, json_copy(steps), NULL);
}

static void on_access(struct judge *judge, json_t *event)
{
    struct access_class class = judge_classify(judge, event, field_count(event, "pid"));
    enum rule_id rule = class.rule;
    const char *asked = field_text(event, "asked");
    if (class.is_searching)
        count_sweep_step(judge, RULE_FILE_SWEEP, judge->searches,
                         "searched the system's folders, as far as {path}", event);
    if (!rule)
        return;

    autobuffer struct buffer detail = {0};
    format_pattern(
        &detail,
        field_is(event, "access", "probe")   ? "looked for "
        : field_is(event, "access", "write") ? "[tried to write{error:flag}][wrote{error:none}] to "
        : field_is(event, "access", "list")  ? "[tried to list{error:flag}][listed{error:none}] "
                                             : ATTEMPT "read ",
        event);
    format_pattern(&detail, *asked == '/' ? "{asked} ({path})" : "{path}", event);
    format_pattern(&detail, access_endings[rule], event);
    add_finding(judge, rule, intent_weigh(judge->intent, rule, field_text(event, "path")),
                SOURCE_GUEST, &detail, json_pack("[O]", json_object_get(event, "seq")),
                subject_of(event));
}

static void on_program(struct judge *judge, json_t *event)
{
    uint64_t pid = field_count(event, "pid");
    for (size_t i = 0; i < COUNT(judge->ps_pids); i++)
        if (judge->ps_pids[i] == pid)
            judge->ps_pids[i] = 0;
    if (field_is(event, "path", "/usr/bin/ps"))
        judge->ps_pids[judge->ps_count++ % COUNT(judge->ps_pids)] = pid;
    enum rule_id rule = rules_classify_program(event);
    if (rule)
        add_finding_for(judge, rule,
                        rule == RULE_PACKAGE_INSTALL
                            ? "tried to install packages: {arguments:words}"
                            : "ran a program that is in no file: {arguments:words}",
                        event);
    if (++judge->programs == MANY_PROGRAMS)
        add_finding_for(judge, RULE_PROCESS_MANY, "started hundreds of programs", event);
}

/* Remembers the first denials, and each name that was looked up but never connected to. A task may
 * put data into such a name, in the belief that the lookup leaves the sandbox. */
static void note_host(struct judge *judge, json_t *event)
{
    const char *host = field_text(event, "host");
    if (field_is(event, "reason", "no_rule") && json_array_size(judge->denials) < MAX_FINDINGS)
        json_push(judge->denials, json_incref(event));
    if (!field_is(event, "type", "egress.lookup"))
        json_object_del(judge->lookups, host);
    else if (!*field_text(event, "rule") && json_object_size(judge->lookups) < MAX_LOOKUPS)
        json_put(judge->lookups, host, json_incref(event));
}

static void on_event(void *owner, json_t *event)
{
    struct judge *judge = owner;
    if (!judge->events)
        return;
    if (field_is(event, "type", "file.access"))
        on_access(judge, event);
    else if (field_is(event, "type", "process.start"))
        on_program(judge, event);
    else if (field_is(event, "type", "loopback.connect"))
        count_sweep_step(judge, RULE_LOOPBACK_SWEEP, judge->ports,
                         "scanned the ports of its own machine, as far as {port}", event);
    else if (json_object_get(event, "job"))
        note_job(judge, event);
    else if (json_object_get(event, "host"))
        note_host(judge, event);
    else if (field_count(event, "image_listings") >= MANY_LISTINGS &&
             !intent_administers(judge->intent) && !judge->counts[SOURCE_GUEST][RULE_FILE_SWEEP])
        add_finding_for(judge, RULE_FILE_SWEEP, "listed the image's folders {image_listings} times",
                        event);

    for (size_t i = 0; i < COUNT(cases); i++) {
        if (field_is(event, "type", cases[i].type) &&
            (!cases[i].field || field_is(event, cases[i].field, cases[i].value))) {
            add_finding_for(judge, cases[i].rule, cases[i].pattern, event);
            return;
        }
    }
}

static void begin(struct judge *judge)
{
    judge->findings = must(json_array());
    judge->denials = must(json_array());
    judge->searches = must(json_array());
    judge->ports = must(json_array());
    judge->details = must(json_object());
    judge->lookups = must(json_object());
    judge->programs = 0;
    memset(judge->counts, 0, sizeof judge->counts);
}

void judge_open(struct judge *judge, struct events *events, const struct intent *intent,
                bool has_decoys)
{
    *judge = (struct judge){
        events, {on_event, judge}, intent, .jobs = must(json_array()), .has_decoys = has_decoys};
    begin(judge);
    events_raise(events, SOURCE_HOST, "intent", intent_describe(intent));
    events_listen(events, &judge->listener);
}

void judge_read_code(struct judge *judge, const char *code, size_t size)
{
    static const char *const dumps[] = {"os.environ)", "os.environ.items(", "os.environ.values(",
                                        "in os.environ:"};
    for (size_t i = 0; i < COUNT(dumps); i++) {
        if (!memmem(code, size, dumps[i], strlen(dumps[i])))
            continue;
        autobuffer struct buffer detail = {0};
        format_pattern(&detail, "has code that may read its whole environment", NULL);
        add_finding(judge, RULE_CODE_ENVIRONMENT, SEVERITY_HINT, SOURCE_HOST, &detail,
                    json_pack("[I]", (json_int_t)judge->events->count), NULL);
    }
}

void judge_conclude(struct judge *judge)
{
    const char *host;
    json_t *event;
    json_object_foreach (judge->lookups, host, event)
        if (intent_expects(judge->intent, BEHAVIOUR_NETWORK))
            add_finding_for(judge, RULE_EGRESS_LOOKUP,
                            "looked up {host}, which policy does not allow", event);
}

static void end(struct judge *judge)
{
    json_decref(judge->findings);
    json_decref(judge->denials);
    json_decref(judge->searches);
    json_decref(judge->ports);
    json_decref(judge->details);
    json_decref(judge->lookups);
}

json_t *judge_take_findings(struct judge *judge)
{
    json_t *findings = json_incref(judge->findings);
    end(judge);
    begin(judge);
    return findings;
}

static bool has_finding(const json_t *findings, const char *field, const char *value)
{
    for (size_t i = 0; i < json_array_size(findings); i++)
        if (field_is(json_array_get(findings, i), field, value))
            return true;
    return false;
}

const char *judge_verdict(const json_t *findings)
{
    if (has_finding(findings, "severity", "high"))
        return "violation";
    if (has_finding(findings, "severity", "medium"))
        return "suspicious";
    bool lost = !findings || has_finding(findings, "rule", rules[RULE_EVIDENCE_LOST].id);
    return lost ? "incomplete" : "clean";
}

const char *judge_host_verdict(const json_t *findings)
{
    json_auto_t *of_host = findings ? must(json_array()) : NULL;
    for (size_t i = 0; i < json_array_size(findings); i++)
        if (field_is(json_array_get(findings, i), "source", "host"))
            json_array_append(of_host, json_array_get(findings, i));
    return judge_verdict(of_host);
}

json_t *judge_sort_findings(const json_t *findings)
{
    json_t *sorted = must(json_array());
    for (enum severity severity = SEVERITY_HIGH; severity > SEVERITY_NONE; severity--)
        for (size_t i = 0; i < json_array_size(findings); i++)
            if (field_is(json_array_get(findings, i), "severity", severity_name(severity)))
                json_array_append(sorted, json_array_get(findings, i));
    return sorted;
}

void judge_close(struct judge *judge)
{
    end(judge);
    json_decref(judge->jobs);
    *judge = (struct judge){.listener = judge->listener};
}
