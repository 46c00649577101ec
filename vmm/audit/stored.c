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

static int compare_ages(const void *a, const void *b)
{
    const json_t *first = *(json_t *const *)a, *second = *(json_t *const *)b;
    return strcmp(field_text(first, "time"), field_text(second, "time"));
}

static json_t *list_names(const struct home *home, struct error *error)
{
    json_t *names = folder_names(home->records);
    if (!names)
        error_set(error, ERROR_HOST, errno, "cannot list %s/" HOME_RECORDS, home->path);
    return names;
}

json_t *stored_list(const struct home *home, struct error *error)
{
    json_auto_t *names = list_names(home, error);
    if (!names)
        return NULL;
    autofree json_t **summaries = must(calloc(json_object_size(names) + 1, sizeof(json_t *)));
    size_t count = 0;
    const char *name;
    json_t *unused;
    json_object_foreach (names, name, unused) {
        autostored struct stored stored = STORED_CLOSED;
        if (record_name_is_valid(name) && (stored_open(&stored, home, name) || stored.folder >= 0))
            summaries[count++] = stored_summarize(&stored, name);
    }
    qsort(summaries, count, sizeof(json_t *), compare_ages);
    json_t *list = must(json_array());
    for (size_t i = 0; i < count; i++)
        json_push(list, summaries[i]);
    return list;
}

static char *find_last(const struct home *home, struct error *error)
{
    json_auto_t *list = stored_list(home, error);
    size_t count = json_array_size(list);
    if (list && count == 0)
        error_set(error, ERROR_USAGE, 0, "there are no records in '%s' yet", home->path);
    return count ? must(strdup(field_text(json_array_get(list, count - 1), "id"))) : NULL;
}

char *stored_resolve(const struct home *home, const char *name, struct error *error)
{
    if (strcmp(name, "last") == 0)
        return find_last(home, error);
    if (!strchr(name, '/') && !record_name_is_valid(name)) {
        error_set(error, ERROR_USAGE, 0, "'%s' is not an id: 'mvbox audit list' shows them", name);
        return NULL;
    }
    if (strchr(name, '/') || faccessat(home->records, name, F_OK, 0) == 0)
        return must(strdup(name));

    json_auto_t *names = list_names(home, error);
    const char *found = NULL, *candidate;
    json_t *unused;
    json_object_foreach (names, candidate, unused) {
        if (strncmp(candidate, name, strlen(name)) != 0)
            continue;
        if (found) {
            error_set(error, ERROR_USAGE, 0, "several ids begin with '%s': give more of it", name);
            return NULL;
        }
        found = candidate;
    }
    return names ? must(strdup(found ? found : name)) : NULL;
}
