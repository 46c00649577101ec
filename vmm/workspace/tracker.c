#include "workspace/tracker.h"

#include <fcntl.h>
#include <fnmatch.h>

#include "base/file/io.h"
#include "base/file/sparse.h"
#include "base/file/staged.h"
#include "workspace/hold.h"
#include "workspace/paths.h"

#define EACH_FILE(each, tracker)                                                                   \
    for (struct tracked * (each) = (void *)buffer_data(&(tracker)->files);                         \
         (char *)(each) < buffer_data(&(tracker)->files) + (tracker)->files.size; (each)++)

static const enum file_mode modes[TREE_KINDS] = {
    [TREE_FILE] = MODE_FILE, [TREE_PROGRAM] = MODE_PROGRAM, [TREE_SYMLINK] = MODE_LINK};

struct tracked *tracker_find(const struct tracker *tracker, const char *path, size_t size)
{
    const json_t *place = json_object_getn(tracker->index, path, size);
    return place ? (struct tracked *)buffer_data(&tracker->files) + json_integer_value(place)
                 : NULL;
}

static struct tracked *add_file(struct tracker *tracker, const char *path)
{
    size_t place = tracker->files.size / sizeof(struct tracked);
    json_object_set_new_nocheck(tracker->index, path, must(json_integer((json_int_t)place)));
    buffer_append(&tracker->files, &(struct tracked){{must(strdup(path))}}, sizeof(struct tracked));
    return (struct tracked *)buffer_data(&tracker->files) + place;
}

/* Of git's own files, only those that could make it run a program are followed. */
static bool is_history(const char *path)
{
    if (!path_is_gits(path))
        return false;
    struct autorun_check check;
    autorun_begin(&check, "", path);
    return !check.row;
}

void tracker_add_bytes(struct tracker *tracker, const char *data, size_t size)
{
    if (!tracker->current || tracker->failure)
        return;
    if (!io_write_at(tracker->spool, data, size, tracker->size))
        tracker->failure = errno;
    tracker->size += size;
}

static bool sent_begin(void *owner, const struct tree_entry *entry, const char *path,
                       struct error *error)
{
    struct tracker *tracker = owner;
    (void)error;
    tracker->current = modes[entry->kind] && !is_history(path) ? add_file(tracker, path) : NULL;
    if (tracker->current)
        tracker->current->change.before =
            (struct version){modes[entry->kind], tracker->size, entry->size};
    return true;
}

static bool sent_bytes(void *owner, const char *data, size_t size, struct error *error)
{
    (void)error;
    tracker_add_bytes(owner, data, size);
    return true;
}

static bool sent_end(void *owner, const struct tree_entry *entry, const char *path,
                     struct error *error)
{
    struct tracker *tracker = owner;
    (void)entry, (void)path, (void)error;
    tracker->sent_size = tracker->size;
    return true;
}

bool tracker_open(struct tracker *tracker, struct selection *selection, int folder,
                  struct error *error)
{
    static const struct unpack_sink sink = {sent_begin, sent_bytes, sent_end};
    struct staged spool;
    *tracker = (struct tracker){selection, .spool = -1, .index = must(json_object())};
    unpack_begin(&tracker->sent, UINT64_MAX, &sink, tracker);
    if (staged_open(&spool, folder, O_RDWR, 0600))
        tracker->spool = fcntl(spool.fd, F_DUPFD_CLOEXEC, 0);
    tracker->failure = tracker->spool < 0 ? errno : 0;
    staged_discard(&spool);
    return tracker_check(tracker, error);
}

void tracker_add_sent(struct tracker *tracker, const char *data, size_t size)
{
    struct error error;
    if (!tracker->failure && !unpack_write(&tracker->sent, data, size, &error))
        tracker->failure = EBADMSG;
}

void tracker_restart(struct tracker *tracker)
{
    changeset_free(&tracker->set);
    EACH_FILE (file, tracker)
        *file = (struct tracked){{file->change.path, .before = file->change.before}};
    tracker->size = tracker->sent_size;
    tracker->current = NULL;
    tracker->failure = 0;
    tracker->has_commits = false;
}

/* In a saved spool, each of these is followed by a path. */
struct saved_file {
    uint64_t offset, size;
    uint32_t mode, path_size;
};

bool tracker_save(struct tracker *tracker, struct error *error)
{
    autobuffer struct buffer list = {0};
    EACH_FILE (file, tracker) {
        const struct change *change = &file->change;
        const struct saved_file saved = {change->before.offset, change->before.size,
                                         change->before.mode, (uint32_t)strlen(change->path)};
        buffer_append(&list, &saved, sizeof saved);
        buffer_append(&list, change->path, saved.path_size);
    }
    tracker_restart(tracker);
    tracker->size += list.size;
    return io_write_at(tracker->spool, buffer_data(&list), list.size, tracker->sent_size) ||
           fail_errno(error, "%s; cannot save the workspace's list of files", home_remedy(errno));
}

static bool load_list(struct tracker *tracker, uint64_t size)
{
    struct saved_file saved;
    char path[PATH_MAX];
    for (uint64_t at = tracker->sent_size; at < size; at += sizeof saved + saved.path_size) {
        if (!io_read_at(tracker->spool, &saved, sizeof saved, at) ||
            saved.path_size >= sizeof path ||
            !io_read_at(tracker->spool, path, saved.path_size, at + sizeof saved) ||
            !range_within(saved.offset, saved.size, tracker->sent_size) ||
            !tree_path_is_valid(path, saved.path_size))
            return false;
        path[saved.path_size] = '\0';
        add_file(tracker, path)->change.before =
            (struct version){saved.mode, saved.offset, saved.size};
    }
    return true;
}

bool tracker_load(struct tracker *tracker, int spool, uint64_t sent_size, uint64_t size,
                  struct error *error)
{
    tracker->size = tracker->sent_size = sent_size;
    if (!sparse_copy(spool, tracker->spool))
        tracker->failure = errno;
    else if (!load_list(tracker, size))
        tracker->failure = EBADMSG;
    return tracker_check(tracker, error);
}

bool tracker_begin_entry(struct tracker *tracker, const struct tree_entry *entry, const char *path)
{
    enum file_mode mode = modes[entry->kind];
    struct tracked *file = tracker_find(tracker, path, strlen(path));
    tracker->has_commits |= fnmatch("?(*/).git/@(HEAD|refs/heads/*)", path, FNM_EXTMATCH) == 0;
    if (!file && mode && !is_history(path) && !selection_passes_over(tracker->selection, path))
        file = add_file(tracker, path);
    tracker->current = file;
    if (!file)
        return true;
    if (file->was_returned)
        return false;
    file->was_returned = true;
    file->change.after = (struct version){mode, tracker->size, entry->size};
    return mode == MODE_LINK ? entry->size > 0 && entry->size < PATH_MAX : mode || !entry->size;
}

void tracker_end_entry(struct tracker *tracker, struct autorun_cause autorun)
{
    if (tracker->current)
        tracker->current->autorun = autorun;
    tracker->current = NULL;
}

static bool is_change(const struct changeset *set, const struct tracked *file)
{
    const struct version *before = &file->change.before, *after = &file->change.after;
    if (!file->was_returned ||
        (path_is_gits(file->change.path) && (!after->mode || !file->autorun.row)))
        return false;
    return before->mode != after->mode || before->size != after->size ||
           memcmp(set->contents + before->offset, set->contents + after->offset, after->size) != 0;
}

/* No file lies within another file or a link, and no link's target has a NUL in it. */
static bool is_possible(const struct tracker *tracker, const struct change *change)
{
    const struct version *after = &change->after;
    EACH_PREFIX (size, change->path) {
        const struct tracked *above = tracker_find(tracker, change->path, size);
        if (after->mode && change->path[size] && above &&
            (above->was_returned ? above->change.after.mode : above->change.before.mode))
            return false;
    }
    return after->mode != MODE_LINK ||
           !memchr(tracker->set.contents + after->offset, '\0', after->size);
}

static int compare_changes(const void *a, const void *b)
{
    return strcmp(((const struct change *)a)->path, ((const struct change *)b)->path);
}

bool tracker_finish(struct tracker *tracker, struct error *error)
{
    struct changeset *set = &tracker->set;
    if (!tracker->failure && !changeset_map(set, tracker->spool, tracker->size))
        tracker->failure = errno;
    if (!tracker_check(tracker, error))
        return false;
    EACH_FILE (file, tracker) {
        struct change *change = &file->change;
        if (!is_change(set, file))
            continue;
        if (!is_possible(tracker, change)) {
            changeset_free(set);
            return fail_as(error, ERROR_GUEST,
                           "the guest broke the protocol: '%.200s' cannot exist", change->path);
        }
        if (!file->autorun.row)
            file->autorun.row = hold_find_linked_autorun(tracker->selection, change->path);
        change->held =
            autorun_reason(file->autorun.row) ?: hold_reason(tracker->selection, set, change);
        buffer_append(&set->changes, change, sizeof *change);
    }
    qsort(buffer_data(&set->changes), changeset_count(set), sizeof(struct change), compare_changes);
    set->folder = tracker->selection->folder;
    return true;
}

bool tracker_check(const struct tracker *tracker, struct error *error)
{
    errno = tracker->failure;
    return !errno || fail_errno_as(error, ERROR_OUTPUT,
                                   "%s; cannot keep the workspace's files beside the record",
                                   home_remedy(errno));
}

void tracker_close(struct tracker *tracker)
{
    if (!tracker->selection)
        return;
    changeset_free(&tracker->set);
    EACH_FILE (file, tracker)
        free((char *)file->change.path);
    buffer_free(&tracker->files);
    json_decref(tracker->index);
    close_fd(&tracker->spool);
    tracker->selection = NULL;
}
