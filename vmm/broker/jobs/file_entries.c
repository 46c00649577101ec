#include "broker/jobs/file_entries.h"

#include <string.h>
#include <sys/stat.h>

#include "broker/sandbox.h"

#define MAX_SECONDS 253402300799 /* the end of the year 9999 */

void file_entries_hold(struct job *job, const struct part *part, const char *data, bool leaves)
{
    if (job->payload.size > 2 * BUILTIN_MAX_LISTING)
        return;
    buffer_append(&job->payload, part, sizeof *part);
    buffer_append(&job->payload, data, part->size + 1);
    if (leaves)
        leak_scan_search(job->sandbox, &(struct match_state){0}, "a file's name", data, part->size);
}

/* NULL if there is none. */
static json_t *describe_metadata(struct strings strings)
{
    json_t *metadata = NULL;
    for (const char *key; *(key = strings_next(&strings));) {
        json_auto_t *name = json_text(key);
        metadata = metadata ?: must(json_object());
        json_put(metadata, json_string_value(name), json_text(strings_next(&strings)));
    }
    return metadata;
}

static json_t *describe(const struct builtin_entry *entry, struct strings strings)
{
    const char *path = strings_next(&strings), *target = strings_next(&strings);
    const char *slash = strrchr(path, '/'), *name = slash && slash[1] ? slash + 1 : path;
    const char *type = S_ISDIR(entry->mode) ? "dir" : S_ISLNK(entry->mode) ? "symlink" : "file";
    json_t *all = must(json_pack("{s:o, s:o*}", "path", json_text(path), "change",
                                 entry->change ? json_integer(entry->change) : NULL));
    if (entry->change && !entry->mode)
        return all;
    json_object_update_new(
        all, json_pack("{s:o, s:s, s:I, s:i, s:I, s:I, s:I, s:i, s:o*, s:o*}", "name",
                       json_text(name), "type", type, "size", (json_int_t)MAX(entry->size, 0),
                       "mode", (int)(entry->mode & ALLPERMS), "uid", (json_int_t)entry->uid, "gid",
                       (json_int_t)entry->gid, "seconds",
                       (json_int_t)MIN(MAX(entry->seconds, 0), MAX_SECONDS), "nanoseconds",
                       (int)(entry->nanoseconds % 1000000000), "target",
                       *target ? json_text(target) : NULL, "metadata", describe_metadata(strings)));
    return all;
}

json_t *file_entries_take(struct job *job)
{
    autobuffer struct buffer held = {0};
    json_t *entries = must(json_array());
    buffer_move(&job->payload, &held);
    for (struct part part; held.size > 0; buffer_consume(&held, sizeof part + part.size + 1)) {
        memcpy(&part, buffer_data(&held), sizeof part);
        json_push(entries,
                  describe(&part.entry, strings_of(buffer_data(&held) + sizeof part, part.size)));
    }
    return entries;
}
