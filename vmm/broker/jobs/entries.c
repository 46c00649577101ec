#include "broker/jobs/entries.h"

#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "proto/builtin.h"

#define MAX_SECONDS 253402300799 /* the end of the year 9999 */

static json_t *describe(const struct builtin_entry *entry, const char *path)
{
    const char *slash = memrchr(path, '/', entry->path_size), *end = path + entry->path_size;
    const char *name = slash && slash + 1 < end ? slash + 1 : path;
    return json_pack("{s:o, s:o, s:s, s:I, s:i, s:I, s:I, s:I, s:i, s:o*}", "path",
                     json_bytes(path, entry->path_size), "name",
                     json_bytes(name, (size_t)(end - name)), "type",
                     S_ISDIR(entry->mode)   ? "dir"
                     : S_ISLNK(entry->mode) ? "symlink"
                                            : "file",
                     "size", (json_int_t)MAX(entry->size, 0), "mode", (int)(entry->mode & ALLPERMS),
                     "uid", (json_int_t)entry->uid, "gid", (json_int_t)entry->gid, "seconds",
                     (json_int_t)MIN(MAX(entry->seconds, 0), MAX_SECONDS), "nanoseconds",
                     (int)(entry->nanoseconds % 1000000000), "target",
                     entry->target_size ? json_bytes(end, entry->target_size) : NULL);
}

json_t *entries_parse(const char *data, size_t size)
{
    json_auto_t *list = must(json_array());
    if (size > BUILTIN_MAX_LISTING)
        return NULL;
    for (size_t at = 0; at < size;) {
        struct builtin_entry entry;
        if (!range_within(at, sizeof entry, size))
            return NULL;
        memcpy(&entry, data + at, sizeof entry);
        at += sizeof entry;
        if (entry.path_size == 0 || MAX(entry.path_size, entry.target_size) > PATH_MAX ||
            !range_within(entry.path_size, entry.target_size, size - at) ||
            memchr(data + at, '\0', (size_t)entry.path_size + entry.target_size))
            return NULL;
        json_push(list, describe(&entry, data + at));
        at += (size_t)entry.path_size + entry.target_size;
    }
    return json_incref(list);
}
