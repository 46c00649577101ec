#include "workspace/apply.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/file/io.h"
#include "base/text.h"
#include "proto/tree/beneath.h"
#include "workspace/paths.h"
#include "workspace/transaction.h"

struct plan {
    const struct changeset *set;
    struct transaction transaction;
    struct changeset due; /* the changes that the folder does not have yet; it owns no contents */
    json_t *gone, *made;  /* the sets of what the steps so far take out, and of their new folders */
    size_t conflicts;
};

/* False with errno; a path beyond a link or a file is ENOTDIR. */
static bool look_up(int root, const char *path, struct stat *status)
{
    const char *name;
    autoclose int parent = beneath_open_parent(root, path, &name);
    return parent >= 0 && fstatat(parent, name, status, AT_SYMLINK_NOFOLLOW) == 0;
}

static bool has_contents(int parent, const char *name, const char *data, size_t size)
{
    autoclose int fd = folder_read(parent, name);
    char piece[64 * KIB];
    for (size_t at = 0; fd >= 0 && at < size; at += sizeof piece) {
        size_t length = MIN(sizeof piece, size - at);
        if (!io_read_all(fd, piece, length) || memcmp(piece, data + at, length) != 0)
            return false;
    }
    return fd >= 0;
}

/* As in git, a folder is no file, so it counts as absent. */
static bool is_version(const struct changeset *set, int root, const char *path,
                       const struct version *version)
{
    const char *data = set->contents + version->offset, *name;
    struct stat status;
    autoclose int parent = beneath_open_parent(root, path, &name);
    if (parent < 0 || fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return !version->mode && (errno == ENOENT || errno == ENOTDIR);
    if (!version->mode || (uint64_t)status.st_size != version->size)
        return !version->mode && S_ISDIR(status.st_mode);
    if (version->mode == MODE_LINK) {
        char target[PATH_MAX];
        return readlinkat(parent, name, target, sizeof target) == (ssize_t)version->size &&
               memcmp(target, data, version->size) == 0;
    }
    return (status.st_mode & (S_IFMT | S_IXUSR)) == (version->mode & (S_IFMT | S_IXUSR)) &&
           has_contents(parent, name, data, version->size);
}

static void conflict(struct plan *plan, const char *path, const char *problem)
{
    plan->conflicts++;
    log_line("'%.1000s' %s", path, problem);
}

static void find_due(struct plan *plan)
{
    int root = plan->transaction.root;
    EACH_CHANGE (change, plan->set) {
        if (is_version(plan->set, root, change->path, &change->after))
            continue;
        if (is_version(plan->set, root, change->path, &change->before))
            buffer_append(&plan->due.changes, change, sizeof *change);
        else
            conflict(plan, change->path,
                     change->before.mode ? "has changed since the sandbox got it"
                                         : "already exists, and the sandbox did not get it");
    }
}

static void take_out(struct plan *plan, const char *path)
{
    transaction_take_out(&plan->transaction, path);
    path_set_add(plan->gone, path, strlen(path));
}

/* Takes out a folder in whose place a file is to be, if only folders would be left in it. */
static bool clear_folder(struct plan *plan, const char *path)
{
    const char *name;
    autoclose int parent = beneath_open_parent(plan->transaction.root, path, &name);
    autoclose int folder = openat(parent, name, O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    json_auto_t *names = folder < 0 ? NULL : folder_names(folder);
    json_t *unused;
    json_object_foreach (names, name, unused) {
        char inner[TREE_MAX_PATH + NAME_MAX + 2];
        snprintf(inner, sizeof inner, "%s/%s", path, name);
        if (!tree_path_is_valid(inner, strlen(inner)) ||
            (!json_object_get(plan->gone, inner) && !clear_folder(plan, inner)))
            return false;
    }
    take_out(plan, path);
    return names != NULL;
}

/* Root would otherwise leave files that the project's owner cannot edit. Others may not give a file
 * away, which is no error. */
static void put_in(struct plan *plan, const char *path, const struct stat *like)
{
    struct transaction *transaction = &plan->transaction;
    const char *name = STEP_NAME(transaction->steps);
    (void)!fchownat(transaction->stage, name, like->st_uid, like->st_gid, AT_SYMLINK_NOFOLLOW);
    transaction_put_in(transaction, path);
}

static bool make_parents(struct plan *plan, const char *path, const struct stat *root)
{
    struct transaction *transaction = &plan->transaction;
    EACH_PREFIX (size, path) {
        autofree char *folder = text_copy(path, size);
        struct stat status;
        if (!path[size] || json_object_get(plan->made, folder))
            continue;
        if (!json_object_get(plan->gone, folder) && look_up(transaction->root, folder, &status)) {
            if (S_ISDIR(status.st_mode))
                continue;
            conflict(plan, folder, "is not a folder, and the sandbox has put files in it");
        }
        if (mkdirat(transaction->stage, STEP_NAME(transaction->steps), 0777) < 0)
            return false;
        put_in(plan, folder, root);
        path_set_add(plan->made, folder, size);
    }
    return true;
}

/* A file that is replaced keeps its permissions, but for the run bits. */
static bool write_version(const struct plan *plan, const struct version *version,
                          const struct stat *old)
{
    const struct transaction *transaction = &plan->transaction;
    const char *name = STEP_NAME(transaction->steps), *data = plan->set->contents + version->offset;
    if (version->mode == MODE_LINK) {
        autofree char *target = text_copy(data, version->size);
        return symlinkat(target, transaction->stage, name) == 0;
    }
    bool runs = version->mode == MODE_PROGRAM;
    mode_t mode = old->st_mode & 0777;
    if (runs != !!(mode & S_IXUSR))
        mode = runs ? mode | S_IXUSR | (mode & 0444) >> 2 : mode & 0666;
    autoclose int fd = openat(transaction->stage, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                              runs ? 0777 : 0666);
    return fd >= 0 && io_write_all(fd, data, version->size) &&
           (!S_ISREG(old->st_mode) || fchmod(fd, mode) == 0) && close(take_fd(&fd)) == 0;
}

static bool stage_file(struct plan *plan, const struct change *change)
{
    struct stat root, old;
    if (fstat(plan->transaction.root, &root) < 0 || !make_parents(plan, change->path, &root))
        return false;
    if (!look_up(plan->transaction.root, change->path, &old))
        old = root;
    else if (S_ISDIR(old.st_mode) && !clear_folder(plan, change->path))
        conflict(plan, change->path, "is to become a file, but has other files in it");
    if (!write_version(plan, &change->after, &old))
        return false;
    put_in(plan, change->path, &old);
    return true;
}

static bool stage_all(struct plan *plan, struct error *error)
{
    EACH_CHANGE (change, &plan->due)
        if (change->before.mode)
            take_out(plan, change->path);
    EACH_CHANGE (change, &plan->due)
        if (change->after.mode && !stage_file(plan, change))
            return fail_errno_as(error, ERROR_OUTPUT, "cannot write '%.200s'", change->path);
    return true;
}

/* An editor may have saved a file after find_due() looked at it. The first steps took them out. */
static void check_taken_out(struct plan *plan)
{
    size_t step = 0;
    EACH_CHANGE (change, &plan->due)
        if (change->before.mode &&
            !is_version(plan->set, plan->transaction.stage, STEP_NAME(step++), &change->before))
            conflict(plan, change->path, "has changed since the sandbox got it");
}

static bool check_conflicts(const struct plan *plan, struct error *error)
{
    return plan->conflicts == 0 ||
           fail_as(error, ERROR_OUTPUT, "undo your own changes, or name the paths to apply");
}

static bool carry_out(struct plan *plan, struct error *error)
{
    struct transaction *transaction = &plan->transaction;
    find_due(plan);
    if (plan->conflicts > 0 || changeset_count(&plan->due) == 0)
        return check_conflicts(plan, error);
    if (!transaction_begin(transaction, error) || !stage_all(plan, error) ||
        !check_conflicts(plan, error) || !transaction_perform(transaction, error))
        return false;
    check_taken_out(plan);
    return check_conflicts(plan, error) && transaction_commit(transaction, error);
}

bool apply_changes(const struct changeset *set, size_t *applied, struct error *error)
{
    json_auto_t *gone = must(json_object()), *made = must(json_object());
    struct plan plan = {set, .gone = gone, made};
    struct error closing;
    if (!transaction_open(&plan.transaction, set->folder, error))
        return false;
    bool done = carry_out(&plan, error), closed = transaction_close(&plan.transaction, &closing);
    *applied = changeset_count(&plan.due);
    changeset_free(&plan.due);
    if (!closed)
        log_line("%s", closing.message);
    return done ||
           (closed && fail_as(error, error->code, "nothing was applied: %s", error->message));
}
