#include "audit/record_reader.h"

#include <fcntl.h>
#include <string.h>

#include "audit/judge/judge.h"
#include "base/fiber.h"
#include "proto/broker.h"

/* How many lines a summary reads in search of the task.start event. */
#define OPENING_LINES 8
#define MAX_BY_SEVERITY 200

bool record_reader_open(struct record_reader *reader, const struct home *home, const char *name)
{
    *reader = (struct record_reader)RECORD_READER_CLOSED;
    bool is_path = strchr(name, '/');
    errno = ENOENT;
    if (is_path || home->records >= 0)
        reader->folder = folder_open(is_path ? AT_FDCWD : home->records, name, false);
    if (reader->folder >= 0)
        reader->events = folder_read(reader->folder, RECORD_EVENTS);
    if (reader->events < 0)
        return false;
    /* The lock is tested before anything is read. If the writer is gone by then, the file is
     * complete. */
    struct flock lock = {.l_type = F_RDLCK};
    reader->running = fcntl(reader->events, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
    autolines struct lines last = {reader->events, .filter = RECORD_PAUSE};
    reader->paused =
        !reader->running && lines_last(&last) && field_is(last.event, "type", RECORD_PAUSE);
    reader->running |= reader->paused;
    return true;
}

void record_reader_close(struct record_reader *reader)
{
    close_fd(&reader->folder);
    close_fd(&reader->events);
}

bool record_reader_fail(const char *name, struct error *error)
{
    return fail_errno(error, "%s; cannot read the record '%s'", home_remedy(errno), name);
}

static void copy_fields(json_t *to, const json_t *from, const char *const *keys)
{
    for (; *keys; keys++)
        if (json_object_get(from, *keys))
            json_put(to, *keys, json_incref(json_object_get(from, *keys)));
}

#define COPY_FIELDS(to, from, ...) copy_fields(to, from, (const char *const[]){__VA_ARGS__, NULL})

json_t *record_reader_summarize(const struct record_reader *reader, const char *id)
{
    json_t *summary =
        must(json_pack("{s:o, s:n, s:n, s:n, s:n, s:{}, s:s, s:s?, s:n, s:n}", "id", json_text(id),
                       "number", "time", "tenant", "session", "labels", "state",
                       reader->paused    ? "paused"
                       : reader->running ? "running"
                                         : "cut_short",
                       "verdict", reader->running ? NULL : "incomplete", "status", "exit_code"));
    autolines struct lines lines = {reader->events};
    while (lines.number < OPENING_LINES && lines_next(&lines)) {
        if (field_is(lines.event, "type", RECORD_OPEN))
            COPY_FIELDS(summary, lines.event, "number", "time", "tenant", "session", "labels");
        if (field_is(lines.event, "type", RECORD_OPEN) && strchr(id, '/'))
            COPY_FIELDS(summary, lines.event, "id");
        if (field_is(lines.event, "type", "task.start")) {
            COPY_FIELDS(summary, lines.event, "command", "cell", "lasting");
            break;
        }
    }
    if (lines_last(&lines) && field_is(lines.event, "type", RECORD_SEAL)) {
        json_put(summary, "state", json_string("sealed"));
        json_put(summary, "verdict", json_string("incomplete"));
        COPY_FIELDS(summary, lines.event, "verdict", "status", "exit_code");
    } else if (reader->paused) {
        COPY_FIELDS(summary, lines.event, "verdict");
    }
    return summary;
}

void record_reader_add_details(const struct record_reader *reader, json_t *summary)
{
    json_auto_t *findings = must(json_array()), *seen = must(json_object());
    autolines struct lines lines = {reader->events, .filter = "\"type\":\"finding\""};
    while (lines_next(&lines))
        json_array_append(findings, lines.event);
    json_auto_t *sorted = judge_sort_findings(findings);
    json_t *names = must(json_array());
    for (size_t i = 0; i < json_array_size(sorted); i++) {
        const char *rule = field_text(json_array_get(sorted, i), "rule");
        if (!json_object_get(seen, rule))
            json_push(names, json_text(rule));
        json_object_set(seen, rule, json_null());
    }
    json_put(summary, "rules", names);

    if (!json_object_get(summary, "lasting"))
        return;
    autolines struct lines ends = {
        reader->events, .filter = "\"type\":\"sandbox.end\",\"reason\":\"" ENDED_BY_CLIENT};
    while (lines_next(&ends) && !ends.event)
        continue;
    json_put(summary, "ended_by_client", json_boolean(ends.event));
}

void record_reader_add_findings(const struct record_reader *reader, json_t *summary,
                                json_t *findings)
{
    if (field_is(summary, "state", "sealed"))
        return;
    autolines struct lines lines = {reader->events, .filter = findings ? NULL : "\"finding\""};
    size_t high = 0, medium = 0, hints = 0;
    while ((findings || high == 0) && lines_next(&lines)) {
        fiber_yield();
        record_apply_origin(findings, lines.event);
        if (!field_is(lines.event, "type", "finding"))
            continue;
        size_t *count = field_is(lines.event, "severity", "high")     ? &high
                        : field_is(lines.event, "severity", "medium") ? &medium
                                                                      : &hints;
        if (++*count <= MAX_BY_SEVERITY && findings)
            json_push(findings, record_finding_of(lines.event));
    }
    if (high > 0 || medium > 0)
        json_put(summary, "verdict", json_string(high > 0 ? "violation" : "suspicious"));
}
