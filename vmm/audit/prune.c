#include "audit/prune.h"

#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "audit/ledger.h"
#include "audit/stored.h"
#include "base/moment.h"

struct candidate {
    const char *id;
    int64_t began;
    uint64_t bytes;
    bool present, running, announced; /* the last: the ledger already calls it pruned */
};

static void consider(struct buffer *candidates, const struct home *home, const char *id,
                     const json_t *entry)
{
    autostored struct stored stored = STORED_CLOSED;
    struct stat status = {0};
    if (!record_name_is_valid(id))
        return;
    stored_open(&stored, home, id);
    bool present = stored.folder >= 0 && fstat(stored.folder, &status) == 0;
    bool announced = json_object_get(entry, "pruned");
    const struct candidate candidate = {
        id,
        entry ? moment_of(field_text(entry, "time")) : status.st_mtime * 1000000,
        folder_size(stored.folder, 1),
        present,
        stored.running,
        announced,
    };
    if (present || (entry && !announced))
        buffer_append(candidates, &candidate, sizeof candidate);
}

static int compare_ages(const void *a, const void *b)
{
    int64_t first = ((const struct candidate *)a)->began;
    int64_t second = ((const struct candidate *)b)->began;
    return (first > second) - (first < second);
}

/* A record has no folders in it; and a link in its place is removed, never followed. */
static bool remove_folder(const struct home *home, const char *id)
{
    autoclose int folder = openat(home->records, id, O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (folder < 0)
        return errno == ENOTDIR && unlinkat(home->records, id, 0) == 0;
    json_auto_t *names = folder_names(folder);
    const char *name;
    json_t *unused;
    json_object_foreach (names, name, unused)
        if (unlinkat(folder, name, 0) < 0)
            return false;
    return unlinkat(home->records, id, AT_REMOVEDIR) == 0;
}

/* The ledger comes first: what an interruption leaves is then removed by the next pruning,
 * and is not taken for tampering. */
static bool prune_one(const struct home *home, const struct candidate *record, const char *reason,
                      struct error *error)
{
    if (!record->announced) {
        autoclose int ledger = ledger_lock(home, true);
        if (ledger < 0)
            return fail_errno(error, "cannot write %s/" HOME_LEDGER, home->path);
        if (!ledger_append(ledger, home, LEDGER_PRUNE,
                           json_pack("{s:s, s:s}", "id", record->id, "reason", reason), error))
            return false;
    }
    return !record->present || remove_folder(home, record->id) ||
           fail_errno(error, "cannot remove %s/" HOME_RECORDS "/%s", home->path, record->id);
}

/* A missing record is given up only when it would have gone anyway, and under that name. */
static const char *reason_for(const struct candidate *record, const struct pruning *pruning,
                              uint64_t total)
{
    if (record->running)
        return NULL;
    if (record->announced)
        return "left over";
    if (record->began < pruning->before)
        return record->present ? "age" : "missing";
    return record->present && total > pruning->max_bytes ? "size" : NULL;
}

static bool prune_sorted(const struct home *home, const struct candidate *records, size_t count,
                         struct pruning *pruning, struct error *error)
{
    uint64_t total = 0;
    for (size_t i = 0; i < count; i++)
        total += records[i].bytes;
    for (const struct candidate *record = records; record < records + count; record++) {
        const char *reason = reason_for(record, pruning, total - pruning->bytes);
        if (!reason)
            continue;
        if (!pruning->dry_run && !prune_one(home, record, reason, error))
            return false;
        pruning->records++;
        pruning->bytes += record->bytes;
        pruning->tell(record->id, reason, record->bytes);
    }
    return true;
}

bool prune_records(const struct home *home, struct pruning *pruning, struct error *error)
{
    /* Shuts out other pruning, and checks, to which a record that vanishes would be missing. */
    autoclose int lock = folder_open(home->records, ".", false);
    if (lock >= 0)
        flock(lock, LOCK_EX);
    autocensus struct census census = {0};
    if (!census_take(&census, home, NULL, NULL, error))
        return false;

    autobuffer struct buffer candidates = {0};
    const char *id;
    json_t *entry;
    json_object_foreach (census.entries, id, entry)
        consider(&candidates, home, id, entry);
    json_object_foreach (census.folders, id, entry)
        if (!json_object_get(census.entries, id))
            consider(&candidates, home, id, NULL);

    struct candidate *records = (struct candidate *)buffer_data(&candidates);
    size_t count = candidates.size / sizeof *records;
    qsort(records, count, sizeof *records, compare_ages);
    return prune_sorted(home, records, count, pruning, error);
}
