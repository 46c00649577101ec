#include "audit/stored.h"

#include <fcntl.h>
#include <string.h>

/* How far into a record a listing looks for what was run. */
#define OPENING_LINES 8

bool stored_open(struct stored *stored, const struct home *home, const char *name)
{
    *stored = (struct stored)STORED_CLOSED;
    bool is_path = strchr(name, '/');
    errno = ENOENT;
    if (is_path || home->records >= 0)
        stored->folder = folder_open(is_path ? AT_FDCWD : home->records, name, false);
    if (stored->folder >= 0)
        stored->events = folder_read(stored->folder, RECORD_EVENTS);
    if (stored->events < 0)
        return false;
    /* Asked before anything is read: if the writer is gone, all that it wrote is there. */
    struct flock lock = {.l_type = F_RDLCK};
    stored->running = fcntl(stored->events, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
    return true;
}

void stored_close(struct stored *stored)
{
    close_fd(&stored->folder);
    close_fd(&stored->events);
}

bool stored_fail(const char *name, struct error *error)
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

json_t *stored_summarize(const struct stored *stored, const char *id)
{
    json_t *summary = must(json_pack("{s:o, s:n, s:n, s:n, s:n, s:{}, s:s, s:s?, s:n, s:n}", "id",
                                     json_text(id), "number", "time", "tenant", "session", "labels",
                                     "state", stored->running ? "running" : "cut_short", "verdict",
                                     stored->running ? NULL : "incomplete", "status", "exit_code"));
    autolines struct lines lines = {stored->events};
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
    }
    return summary;
}

void stored_add_findings(const struct stored *stored, json_t *summary)
{
    if (field_is(summary, "state", "sealed"))
        return;
    autolines struct lines lines = {stored->events, .filter = "\"finding\""};
    while (!field_is(summary, "verdict", "violation") && lines_next(&lines)) {
        if (!field_is(lines.event, "type", "finding"))
            continue;
        if (field_is(lines.event, "severity", "high"))
            json_put(summary, "verdict", json_string("violation"));
        else if (field_is(lines.event, "severity", "medium"))
            json_put(summary, "verdict", json_string("suspicious"));
    }
}
