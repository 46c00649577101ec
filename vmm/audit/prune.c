#include "audit/prune.h"

#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "audit/ledger.h"
#include "audit/record_reader.h"
#include "audit/tombstone.h"
#include "base/timestamp.h"

struct candidate {
    const char *id;
    uint64_t number; /* in the ledger; 0 if that does not list it */
    int64_t began;
    uint64_t bytes;
    bool has_folder, has_events, running;
    bool entered;                          /* the ledger already calls it pruned */
    char tombstone[TOMBSTONE_REASON_SIZE]; /* the reason on its tombstone, if it has one */
    const char *reason;                    /* why it is still to be removed; NULL if it is not */
};

struct candidates {
    const struct home *home;
    const struct buffer *keyring;
    struct candidate *items;
    size_t count;
};

/* `entry` is the ledger's, or NULL. A record that cannot be opened may be running, so that is an
 * error. */
static bool add_candidate(struct candidates *candidates, const char *id, const json_t *entry,
                          struct error *error)
{
    autoreader struct record_reader reader = RECORD_READER_CLOSED;
    struct stat status = {0};
    if (!record_name_is_valid(id))
        return true;
    bool has_events = record_reader_open(&reader, candidates->home, id);
    if (!has_events && (errno == EACCES || errno_is_shortage(errno)))
        return record_reader_fail(id, error);
    close_fd(&reader.events);
    bool has_folder = reader.folder >= 0 && fstat(reader.folder, &status) == 0;
    struct candidate record = {
        .id = id,
        .number = field_count(entry, "number"),
        .began = entry ? timestamp_of(field_text(entry, "time")) : status.st_mtime * 1000000,
        .bytes = folder_size(reader.folder, 1),
        .has_folder = has_folder,
        .has_events = has_events,
        .running = reader.running,
        .entered = json_object_get(entry, "pruned"),
    };
    if (has_events || !tombstone_find(reader.folder, id, candidates->keyring, record.tombstone))
        *record.tombstone = '\0';
    if (has_folder || (entry && !record.entered))
        candidates->items[candidates->count++] = record;
    return true;
}

/* The ledger's order holds when the clock goes back. Records that it does not list come first. */
static int oldest_first(const void *a, const void *b)
{
    const struct candidate *first = a, *second = b;
    if (first->number != second->number)
        return first->number < second->number ? -1 : 1;
    return (first->began > second->began) - (first->began < second->began);
}

static bool find_candidates(struct candidates *candidates, const struct ledger_state *state,
                            struct error *error)
{
    const char *id;
    json_t *entry;
    json_object_foreach (state->entries, id, entry)
        if (!add_candidate(candidates, id, entry, error))
            return false;
    json_object_foreach (state->folders, id, entry)
        if (!json_object_get(state->entries, id) && !add_candidate(candidates, id, NULL, error))
            return false;
    qsort(candidates->items, candidates->count, sizeof *candidates->items, oldest_first);
    return true;
}

/* A missing record is entered as pruned only once its age would have removed it anyway, and the
 * ledger then says that it was missing. */
static const char *reason_for(const struct candidate *record, const struct pruning *pruning,
                              uint64_t total)
{
    if (record->running)
        return NULL;
    if (record->entered)
        return "left over";
    if (*record->tombstone)
        return record->tombstone;
    if (record->began < pruning->before)
        return record->has_folder ? "age" : "missing";
    return record->has_folder && total > pruning->max_bytes ? "size" : NULL;
}

static void choose(struct candidates *candidates, const struct pruning *pruning)
{
    uint64_t total = 0;
    for (size_t i = 0; i < candidates->count; i++)
        total += candidates->items[i].bytes;
    for (size_t i = 0; i < candidates->count; i++) {
        struct candidate *record = &candidates->items[i];
        record->reason = reason_for(record, pruning, total);
        total -= record->reason ? record->bytes : 0;
    }
}

/* A link in place of the record's folder is never followed. */
static int open_folder(const struct home *home, const char *id)
{
    return openat(home->records, id, O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

/* A record has no folders in it. */
static bool remove_folder(const struct home *home, const char *id)
{
    autoclose int folder = open_folder(home, id);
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

static bool fail_to_remove(const struct home *home, const char *id, struct error *error)
{
    return fail_errno(error, "cannot remove %s/" HOME_RECORDS "/%s", home->path, id);
}

static bool enter_in_ledger(const struct home *home, const struct candidate *record,
                            struct error *error)
{
    autoclose int ledger = ledger_lock(home, true);
    if (ledger < 0)
        return ledger_fail(home, error);
    return ledger_append(ledger, home, LEDGER_PRUNE,
                         json_pack("{s:s, s:s}", "id", record->id, "reason", record->reason),
                         error) > 0;
}

/* The ledger's line comes first, so that what an interruption leaves is not taken for tampering,
 * and is removed by the next pruning. False with an error and errno. */
static bool prune_one(const struct home *home, struct candidate *record, struct pruning *pruning,
                      struct error *error)
{
    if (!pruning->dry_run) {
        if (!record->entered && !enter_in_ledger(home, record, error))
            return false;
        record->entered = true;
        if (record->has_folder && !remove_folder(home, record->id))
            return fail_to_remove(home, record->id, error);
    }
    pruning->records++;
    pruning->bytes += record->bytes;
    pruning->on_pruned(record->id, record->reason, record->bytes);
    record->reason = NULL;
    return true;
}

/* Frees a record's space before the ledger has its line, and leaves a tombstone until it has. */
static bool make_room(const struct home *home, const struct candidate *record, struct error *error)
{
    autoclose int folder = open_folder(home, record->id);
    autokey struct key key = {0};
    if (folder < 0 || (!record->has_events && !*record->tombstone))
        return true;
    if (!key_load(&key, home, error))
        return false;
    return ((*record->tombstone || tombstone_place(folder, record->id, record->reason, &key)) &&
            tombstone_free_space(folder)) ||
           fail_to_remove(home, record->id, error);
}

/* The second pass finishes the records for which the disk was too full in the first. */
static bool prune_chosen(struct candidates *candidates, struct pruning *pruning,
                         struct error *error)
{
    const struct home *home = candidates->home;
    struct candidate *record, *end = candidates->items + candidates->count;
    for (record = candidates->items; record < end; record++) {
        if (!record->reason || prune_one(home, record, pruning, error))
            continue;
        if ((errno != ENOSPC && errno != EDQUOT) || !make_room(home, record, error))
            return false;
    }
    for (record = candidates->items; record < end; record++)
        if (record->reason && !prune_one(home, record, pruning, error))
            return false;
    return true;
}

bool prune_records(const struct home *home, struct pruning *pruning, struct error *error)
{
    /* The lock keeps out other pruning, and checks, which would call a vanishing record missing. */
    autoclose int lock = folder_open(home->records, ".", false);
    if (lock >= 0)
        flock(lock, LOCK_EX);
    autoledgerstate struct ledger_state state = {0};
    autobuffer struct buffer keyring = {0};
    if (!ledger_state_read(&state, home, NULL, NULL, error))
        return false;
    /* Damaged public keys must not keep a disk full. Without them, no tombstone is believed. */
    (void)keyring_load(&keyring, home, NULL, error);

    size_t most = json_object_size(state.entries) + json_object_size(state.folders);
    autofree struct candidate *items = must(calloc(most + 1, sizeof *items));
    struct candidates candidates = {home, &keyring, items};
    if (!find_candidates(&candidates, &state, error))
        return false;
    choose(&candidates, pruning);
    return prune_chosen(&candidates, pruning, error);
}
