#include "audit/record_list.h"

#include <fcntl.h>
#include <string.h>

#include "audit/ledger.h"
#include "audit/record_reader.h"
#include "base/timestamp.h"

/* A record's own time is taken a little after that of its line in the ledger. */
#define MAX_LAG_US INT64_C(60000000)

struct search {
    const struct home *home;
    int64_t since;
    size_t limit;  /* the search ends with this many records */
    json_t *found; /* their summaries, newest first */
    json_t *seen;  /* the ids that have been looked at, as keys */
};

/* Passes over a name that is no record, or one that has been removed. */
static bool add_record(struct search *search, const char *id, struct error *error)
{
    autoreader struct record_reader reader = RECORD_READER_CLOSED;
    if (!record_name_is_valid(id) || json_object_get(search->seen, id))
        return true;
    json_put(search->seen, id, json_null());
    if (!record_reader_open(&reader, search->home, id) && errno_is_shortage(errno))
        return record_reader_fail(id, error);
    json_auto_t *summary = reader.folder < 0 ? NULL : record_reader_summarize(&reader, id);
    if (summary && timestamp_of(field_text(summary, "time")) >= search->since) {
        record_reader_add_findings(&reader, summary, NULL);
        json_push(search->found, json_incref(summary));
    }
    return true;
}

static json_t *list_names(const struct home *home, struct error *error)
{
    json_t *names = folder_names(home->records);
    if (!names)
        error_set(error, ERROR_HOST, errno, "%s; cannot list %s/" HOME_RECORDS, home_remedy(errno),
                  home->path);
    return names;
}

static int newest_first(const void *a, const void *b)
{
    const json_t *first = *(json_t *const *)a, *second = *(json_t *const *)b;
    return strcmp(field_text(second, "time"), field_text(first, "time"));
}

static void sort_from(json_t *summaries, size_t first)
{
    size_t count = json_array_size(summaries) - first;
    autofree json_t **sorted = must(calloc(count + 1, sizeof(json_t *)));
    for (size_t i = 0; i < count; i++)
        sorted[i] = json_incref(json_array_get(summaries, first + i));
    qsort(sorted, count, sizeof(json_t *), newest_first);
    for (size_t i = 0; i < count; i++)
        json_array_set_new(summaries, first + i, sorted[i]);
}

/* Only their times can order the records that the ledger does not list. Those that have begun
 * since it was read would pass for such, so the second reading marks them as seen. */
static bool search_unlisted(struct search *search, struct error *error)
{
    size_t listed = json_array_size(search->found);
    json_auto_t *names = list_names(search->home, error);
    autoledgerreader struct ledger_reader reader = {0};
    if (!names || !ledger_reader_open(&reader, search->home, error))
        return false;
    while (ledger_reader_find(&reader, "type", LEDGER_OPEN) &&
           !json_object_get(search->seen, field_text(reader.event, "id")))
        json_put(search->seen, field_text(reader.event, "id"), json_null());
    const char *name;
    json_t *unused;
    json_object_foreach (names, name, unused)
        if (!add_record(search, name, error))
            return false;
    sort_from(search->found, listed);
    return true;
}

static bool search_all(struct search *search, struct error *error)
{
    autoledgerreader struct ledger_reader reader = {0};
    if (!ledger_reader_open(&reader, search->home, error))
        return false;
    reader.skips_pruning = true;
    while (ledger_reader_find(&reader, "type", LEDGER_OPEN)) {
        if (ledger_ends_before(reader.event, MAX(search->since, 0) - MAX_LAG_US))
            return true;
        if (!add_record(search, field_text(reader.event, "id"), error))
            return false;
        if (json_array_size(search->found) == search->limit)
            return true;
    }
    return ledger_reader_check(&reader, error) && search_unlisted(search, error);
}

/* The summaries, newest first, and at least `limit` of them if there are so many. */
static json_t *find_newest(const struct home *home, int64_t since, size_t limit,
                           struct error *error)
{
    json_auto_t *found = must(json_array()), *seen = must(json_object());
    return search_all(&(struct search){home, since, limit, found, seen}, error) ? json_incref(found)
                                                                                : NULL;
}

json_t *record_list(const struct home *home, int64_t since, struct error *error)
{
    json_auto_t *newest = find_newest(home, since, SIZE_MAX, error);
    json_t *list = newest ? must(json_array()) : NULL;
    for (size_t i = json_array_size(newest); i-- > 0;)
        json_push(list, json_incref(json_array_get(newest, i)));
    return list;
}

static char *find_last(const struct home *home, struct error *error)
{
    json_auto_t *newest = find_newest(home, INT64_MIN, 1, error);
    const json_t *last = json_array_get(newest, 0);
    if (newest && !last)
        error_set(error, ERROR_USAGE, 0, "there are no records in '%s' yet", home->path);
    return last ? must(strdup(field_text(last, "id"))) : NULL;
}

char *record_list_resolve(const struct home *home, const char *name, struct error *error)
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
