#include "broker/record/witness.h"

#include <string.h>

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

/* Raises the event, unless one that differs only in its process has been. */
static void raise_once(struct witness *witness, const char *type, json_t *fields, enum rule_id rule,
                       uint32_t pid)
{
    autofree char *key = must(json_dumps(fields, JSON_COMPACT));
    witness->seen = witness->seen ? witness->seen : must(json_object());
    if (json_object_get(witness->seen, key)) {
        witness->repeats++;
    } else if (spend(witness, &witness->raised[rule], rule)) {
        json_put(witness->seen, key, json_null());
        if (pid)
            json_put(fields, "pid", json_integer(pid));
        sandbox_raise(witness->sandbox, SOURCE_GUEST, type, json_incref(fields));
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

static void hear_access(struct witness *witness, const struct witness_record *record,
                        const char *path, const char *asked)
{
    static const char *const kinds[] = {[WITNESS_READ] = "read",
                                        [WITNESS_WRITE] = "write",
                                        [WITNESS_LIST] = "list",
                                        [WITNESS_PROBE] = "probe"};
    if (!record->number && is_scratch(path, record->path_size)) {
        witness->counters[WITNESS_COUNT_TASK]++;
        return;
    }
    const char *error =
        record->number ? strerrorname_np((int)MIN(record->number, INT16_MAX)) : NULL;
    bool same = !record->detail_size || (record->detail_size == record->path_size &&
                                         !memcmp(path, asked, record->path_size));
    json_auto_t *fields = must(json_pack(
        "{s:o, s:o*, s:s, s:s?}", "path", json_bytes(path, strnlen(path, record->path_size)),
        "asked", same ? NULL : json_bytes(asked, strnlen(asked, record->detail_size)), "access",
        kinds[record->kind], "error", record->number && !error ? "EUNKNOWN" : error));
    enum rule_id rule = judge_classify(witness->sandbox->resources->judge, fields);
    raise_once(witness, "file.access", fields,
               !rule && rules_is_searching(fields) ? RULE_FILE_SWEEP : rule, record->pid);
}

static void hear_program(struct witness *witness, const struct witness_record *record,
                         const char *path, const char *words)
{
    json_t *arguments = json_array();
    for (size_t at = 0, size; at < record->detail_size; at += size + 1) {
        size = strnlen(words + at, record->detail_size - at);
        json_push(arguments, json_bytes(words + at, size));
    }
    json_auto_t *fields = must(json_pack("{s:I, s:o, s:o, s:o*}", "pid", (json_int_t)record->pid,
                                         "path", json_bytes(path, record->path_size), "arguments",
                                         arguments, "cut", record->cut ? json_true() : NULL));
    enum rule_id rule = rules_classify_program(fields);
    if (spend(witness, rule ? &witness->raised[rule] : &witness->programs, rule))
        sandbox_raise(witness->sandbox, SOURCE_GUEST, "process.start", json_incref(fields));
}

bool witness_hear(struct witness *witness, const struct packet *packet)
{
    const struct witness_record *record = &packet->message.witness;
    if (!witness_record_is_valid(record, packet->size))
        return false;
    const char *detail = packet->data + record->path_size;
    witness->heard = true;
    if (!witness->sandbox->resources->events)
        return true;

    if (record->kind == WITNESS_TALLY) {
        uint64_t counters[WITNESS_COUNTERS];
        memcpy(counters, detail, sizeof counters);
        for (size_t i = 0; i < COUNT(counters); i++)
            witness->counters[i] += MIN(counters[i], UINT32_MAX);
    } else if (record->kind == WITNESS_REFUSAL) {
        json_auto_t *fields = must(json_pack("{s:o}", "name", syscall_name(record->number)));
        raise_once(witness, "syscall.refused", fields, RULE_SYSCALL_REFUSED, record->pid);
    } else if (record->kind == WITNESS_EXEC) {
        hear_program(witness, record, packet->data, detail);
    } else {
        hear_access(witness, record, packet->data, detail);
    }
    return true;
}

void witness_hear_port(struct witness *witness, uint16_t port)
{
    json_auto_t *fields = must(json_pack("{s:i}", "port", port));
    if (witness->sandbox->resources->events)
        raise_once(witness, "loopback.connect", fields, RULE_LOOPBACK_SWEEP, 0);
}

void witness_sum_up(struct witness *witness, bool whole)
{
    const struct sandbox *sandbox = witness->sandbox;
    const uint64_t *counters = witness->counters;
    if (witness->heard)
        sandbox_raise(sandbox, SOURCE_GUEST, "witness.summary",
                      json_pack("{s:I, s:I, s:I, s:I}", "own_files",
                                json_count(counters[WITNESS_COUNT_TASK]), "image_files",
                                json_count(counters[WITNESS_COUNT_IMAGE]), "image_listings",
                                json_count(counters[WITNESS_COUNT_LISTING]), "repeats",
                                json_count(witness->repeats)));
    if (witness->dropped > 0)
        sandbox_raise(sandbox, SOURCE_GUEST, "witness.flood",
                      json_pack("{s:I}", "dropped", json_count(witness->dropped)));
    if (!whole || !witness->heard)
        sandbox_raise(
            sandbox, SOURCE_HOST, "witness.lost",
            json_pack("{s:s}", "detail",
                      whole ? "this kernel has no witness" : "the task did not run to its end"));
    witness_close(witness);
    *witness = (struct witness){witness->sandbox, witness->heard};
}

void witness_close(struct witness *witness)
{
    json_decref(witness->seen);
    witness->seen = NULL;
}
