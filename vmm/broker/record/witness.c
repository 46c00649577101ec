#include "broker/record/witness.h"

#include <string.h>

#include "base/text.h"
#include "broker/record/syscalls.h"
#include "broker/sandbox.h"

#define MAX_ROUTINE 10000 /* accesses, and also programs, that break no rule */
#define MAX_BY_RULE 1000

static bool spend(struct witness *witness, uint32_t *used, enum rule_id rule)
{
    bool affordable = *used < (rule ? MAX_BY_RULE : MAX_ROUTINE);
    *used += affordable;
    witness->dropped += !affordable;
    return affordable;
}

_Static_assert(RULES <= 32, "each rule has a BIT()");

/* Raises the event, unless one that differs only in its process has been, under the same rule. What
 * one process may do therefore hides nothing of another's. */
static void raise_once(struct sandbox *sandbox, const char *type, json_t *fields, enum rule_id rule,
                       uint32_t pid)
{
    struct witness *witness = &sandbox->witness;
    autofree char *key = must(json_dumps(fields, JSON_COMPACT));
    witness->seen = witness->seen ? witness->seen : must(json_object());
    uint64_t rules_seen = field_count(witness->seen, key);
    if (rules_seen & BIT(rule)) {
        witness->repeats++;
    } else if (spend(witness, &witness->raised[rule], rule)) {
        json_put(witness->seen, key, json_integer(json_count(rules_seen | BIT(rule))));
        if (pid)
            json_put(fields, "pid", json_integer(pid));
        sandbox_raise(sandbox, SOURCE_GUEST, type, json_incref(fields));
    }
}

/* Failing to find a file there is worth an event. Finding it is the task's own business. */
static bool is_scratch(const char *path, size_t size)
{
    static const char *const folders[] = {"/tmp/", "/home/task/"};
    for (size_t i = 0; i < COUNT(folders); i++)
        if (size > strlen(folders[i]) && memcmp(path, folders[i], strlen(folders[i])) == 0)
            return i == 0 || path[strlen(folders[i])] != '.';
    return false;
}

/* A package has thousands of files in these folders, so root's work there is counted, not listed.
 */
static bool is_bulk(const char *path)
{
    static const char *const folders[] = {"/usr",         "/var",         "/opt",      "/lib",
                                          "/root/.cache", "/root/.local", "/root/.npm"};
    for (size_t i = 0; i < COUNT(folders); i++)
        if (text_is_within(path, folders[i]))
            return true;
    return false;
}

static void on_access(struct sandbox *sandbox, const struct witness_report *report,
                      struct strings strings)
{
    static const char *const kinds[] = {[WITNESS_READ] = "read",
                                        [WITNESS_WRITE] = "write",
                                        [WITNESS_LIST] = "list",
                                        [WITNESS_PROBE] = "probe"};
    const char *path = strings_next(&strings), *asked = strings_next(&strings);
    if (!report->number && is_scratch(path, strlen(path))) {
        sandbox->witness.counters[WITNESS_COUNT_TASK]++;
        return;
    }
    const char *error =
        report->number ? strerrorname_np((int)MIN(report->number, INT16_MAX)) : NULL;
    json_auto_t *fields = must(
        json_pack("{s:o, s:o*, s:s, s:s?}", "path", json_text(path), "asked",
                  *asked && strcmp(path, asked) != 0 ? json_text(asked) : NULL, "access",
                  kinds[report->kind], "error", report->number && !error ? "EUNKNOWN" : error));
    if (intent_administers(sandbox->judge.intent) && rules_is_administration(fields) &&
        is_bulk(path)) {
        sandbox->witness.counters[WITNESS_COUNT_TASK]++;
        return;
    }
    struct access_class class = judge_classify(&sandbox->judge, fields, report->pid);
    raise_once(sandbox, "file.access", fields,
               !class.rule && class.is_searching ? RULE_FILE_SWEEP : class.rule, report->pid);
}

static void on_program(struct sandbox *sandbox, const struct witness_report *report,
                       struct strings strings)
{
    struct witness *witness = &sandbox->witness;
    json_t *path = json_text(strings_next(&strings)), *arguments = json_array();
    while (strings.next < strings.end)
        json_push(arguments, json_text(strings_next(&strings)));
    json_auto_t *fields =
        must(json_pack("{s:I, s:o, s:o, s:o*}", "pid", (json_int_t)report->pid, "path", path,
                       "arguments", arguments, "cut", report->cut ? json_true() : NULL));
    enum rule_id rule = rules_classify_program(fields);
    if (spend(witness, rule ? &witness->raised[rule] : &witness->programs, rule))
        sandbox_raise(sandbox, SOURCE_GUEST, "process.start", json_incref(fields));
}

void witness_on_report(struct sandbox *sandbox, const struct packet *packet)
{
    const struct witness_report *report = &packet->message.witness;
    struct witness *witness = &sandbox->witness;
    witness->has_reported = true;
    if (!sandbox->judge.events)
        return;

    if (report->kind == WITNESS_TALLY) {
        for (size_t i = 0; i < COUNT(report->counters); i++)
            witness->counters[i] += MIN(report->counters[i], UINT32_MAX);
    } else if (report->kind == WITNESS_REFUSAL) {
        json_auto_t *fields = must(json_pack("{s:o}", "name", syscall_name(report->number)));
        raise_once(sandbox, "syscall.refused", fields, RULE_SYSCALL_REFUSED, report->pid);
    } else if (report->kind == WITNESS_EXEC) {
        on_program(sandbox, report, strings_of(packet->data, packet->size));
    } else if (report->kind <= WITNESS_PROBE) {
        on_access(sandbox, report, strings_of(packet->data, packet->size));
    }
}

void witness_on_port(struct sandbox *sandbox, uint16_t port)
{
    json_auto_t *fields = must(json_pack("{s:i}", "port", port));
    raise_once(sandbox, "loopback.connect", fields, RULE_LOOPBACK_SWEEP, 0);
}

/* That the kernel has no witness is news each time. */
bool witness_has_news(const struct witness *witness)
{
    bool news = !witness->has_reported || witness->seen || witness->programs || witness->dropped;
    for (size_t i = 0; i < COUNT(witness->counters); i++)
        news |= witness->counters[i] > 0;
    for (size_t i = 0; i < COUNT(witness->raised); i++)
        news |= witness->raised[i] > 0;
    return news;
}

void witness_sum_up(struct sandbox *sandbox, bool whole)
{
    struct witness *witness = &sandbox->witness;
    const uint64_t *counters = witness->counters;
    if (witness->has_reported)
        sandbox_raise(sandbox, SOURCE_GUEST, "witness.summary",
                      json_pack("{s:I, s:I, s:I, s:I}", "own_files",
                                json_count(counters[WITNESS_COUNT_TASK]), "image_files",
                                json_count(counters[WITNESS_COUNT_IMAGE]), "image_listings",
                                json_count(counters[WITNESS_COUNT_LISTING]), "repeats",
                                json_count(witness->repeats)));
    if (witness->dropped > 0)
        sandbox_raise(sandbox, SOURCE_GUEST, "witness.flood",
                      json_pack("{s:I}", "dropped", json_count(witness->dropped)));
    if (!whole || !witness->has_reported)
        sandbox_raise(
            sandbox, SOURCE_HOST, "witness.lost",
            json_pack("{s:s}", "detail",
                      whole ? "this kernel has no witness" : "the task did not run to its end"));
    witness_close(witness);
    *witness = (struct witness){witness->has_reported};
}

void witness_close(struct witness *witness)
{
    json_decref(witness->seen);
    witness->seen = NULL;
}
