#include "workspace/transaction.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <string.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/file/home.h"
#include "base/file/io.h"
#include "base/file/staged.h"
#include "base/text.h"
#include "proto/tree/beneath.h"

#define STAGE STAGED_PREFIX "apply"
/* The journal's names while it is written, while its steps are taken, and once they stand. */
#define DRAFT "draft"
#define JOURNAL "journal"
#define COMMITTED "committed"

/* The journal is a series of strings with terminators. The first has the format's version and the
 * staging folder's inode, so that a journal that came with a download is not obeyed. Each of the
 * others is a step: its direction, a stamp, and its path. */
#define HEADING "mvbox-apply 1 %ju"
#define TAKE_OUT '-'
#define PUT_IN '+'
#define STAMP_SIZE 16

const char *transaction_name(char name[STEP_NAME_SIZE], size_t step)
{
    snprintf(name, STEP_NAME_SIZE, "%zu", step);
    return name;
}

/* The stamp changes when a file is written to, and not when it is renamed. */
static void make_stamp(char stamp[STAMP_SIZE + 1], int folder, const char *name)
{
    struct stat status;
    uint64_t time = 0;
    if (fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) == 0 && !S_ISDIR(status.st_mode))
        time = (uint64_t)status.st_mtim.tv_sec * 1000000000 + (uint64_t)status.st_mtim.tv_nsec +
               (uint64_t)status.st_size;
    snprintf(stamp, STAMP_SIZE + 1, "%016" PRIx64, time);
}

static void add_step(struct transaction *transaction, char direction, const char *path)
{
    char stamp[STAMP_SIZE + 1];
    make_stamp(stamp, transaction->stage, STEP_NAME(transaction->steps++));
    buffer_append(&transaction->journal, &direction, 1);
    buffer_append(&transaction->journal, stamp, STAMP_SIZE);
    buffer_append(&transaction->journal, path, strlen(path) + 1);
}

void transaction_take_out(struct transaction *transaction, const char *path)
{
    add_step(transaction, TAKE_OUT, path);
}

void transaction_put_in(struct transaction *transaction, const char *path)
{
    add_step(transaction, PUT_IN, path);
}

static const char *path_of(const char *step)
{
    return step + 1 + STAMP_SIZE;
}

static bool exists(int folder, const char *name)
{
    struct stat status;
    return fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) == 0;
}

/* Network file systems lack RENAME_NOREPLACE. */
static bool move(int from, const char *name, int to, const char *new_name)
{
    if (!exists(to, new_name))
        return renameat(from, name, to, new_name) == 0;
    errno = EEXIST;
    return false;
}

static bool move_entry(int root, int stage, size_t number, const char *path, bool inwards)
{
    const char *name;
    autoclose int parent = beneath_open_parent(root, path, &name);
    return parent >= 0 && (inwards ? move(stage, STEP_NAME(number), parent, name)
                                   : move(parent, name, stage, STEP_NAME(number)));
}

/* Whether a step has been taken shows in the staging folder, so undoing it twice does no harm. What
 * the user has removed or edited since is not touched. */
static bool undo(int root, int stage, size_t number, const char *step)
{
    const char *path = path_of(step), *name;
    if (exists(stage, STEP_NAME(number)))
        return *step == PUT_IN || move_entry(root, stage, number, path, true);
    if (*step == TAKE_OUT)
        return true;
    autoclose int parent = beneath_open_parent(root, path, &name);
    if (parent < 0 || !exists(parent, name))
        return errno == ENOENT || errno == ENOTDIR;
    char stamp[STAMP_SIZE + 1];
    make_stamp(stamp, parent, name);
    autoclose int folder = openat(parent, name, O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    json_auto_t *names = folder_names(folder);
    errno = EEXIST;
    return strncmp(stamp, step + 1, STAMP_SIZE) == 0 && json_object_size(names) == 0 &&
           move(parent, name, stage, STEP_NAME(number));
}

static void remove_empty_parents(int root, const char *path)
{
    autofree char *folder = must(strdup(path));
    for (char *slash; (slash = strrchr(folder, '/'));) {
        const char *name;
        *slash = '\0';
        autoclose int parent = beneath_open_parent(root, folder, &name);
        if (unlinkat(parent, name, AT_REMOVEDIR) < 0 && errno != ENOENT)
            return;
    }
}

static void write_heading(char heading[64], int stage)
{
    struct stat status = {0};
    fstat(stage, &status);
    snprintf(heading, 64, HEADING, (uintmax_t)status.st_ino);
}

/* Appends a pointer to each step to `steps`. */
static bool read_journal(int stage, int fd, struct buffer *text, struct buffer *steps)
{
    char heading[64];
    write_heading(heading, stage);
    if (!buffer_read_file(text, fd, SSIZE_MAX))
        return false;
    buffer_append(text, "", 1);
    const char *step = buffer_data(text), *end = step + text->size - 1;
    errno = EBADMSG;
    if (strcmp(step, heading) != 0)
        return false;
    while ((step += strlen(step) + 1) < end) {
        if (strlen(step) <= 1 + STAMP_SIZE ||
            !tree_path_is_valid(path_of(step), strlen(path_of(step))))
            return false;
        buffer_append(steps, &step, sizeof step);
    }
    return true;
}

static bool follow_journal(const struct transaction *transaction, int stage, struct error *error)
{
    bool committed = exists(stage, COMMITTED);
    const char *name = committed ? COMMITTED : JOURNAL;
    autoclose int fd = folder_read(stage, name);
    autobuffer struct buffer text = {0};
    autobuffer struct buffer list = {0};
    if (fd < 0 && errno == ENOENT)
        return true;
    if (fd < 0 || !read_journal(stage, fd, &text, &list))
        return fail_errno(error, "look into '%s/" STAGE "' and remove it: cannot use its journal",
                          transaction->folder);
    const char *const *steps = (const void *)buffer_data(&list);
    for (size_t i = list.size / sizeof *steps; i-- > 0;) {
        if (committed && *steps[i] == TAKE_OUT)
            remove_empty_parents(transaction->root, path_of(steps[i]));
        if (!committed && !undo(transaction->root, stage, i, steps[i]))
            return fail_errno(error,
                              "an apply was cut short; move '%.200s' aside and apply again, since "
                              "it cannot be put back as it was",
                              path_of(steps[i]));
    }
    /* The journal must go before the entries, whose absence would read as steps taken. */
    return ((committed || syncfs(stage) == 0) && unlinkat(stage, name, 0) == 0 &&
            fsync(stage) == 0) ||
           fail_errno(error, "cannot remove the journal in '%s/" STAGE "'", transaction->folder);
}

/* Goes by what is on the disk alone, so any process can do it, and do it again. */
static bool settle(const struct transaction *transaction, struct error *error)
{
    autoclose int stage = openat(transaction->root, STAGE, O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (stage < 0)
        return errno == ENOENT ||
               fail_errno(error, "cannot open '%s/" STAGE "'", transaction->folder);
    if (!follow_journal(transaction, stage, error))
        return false;
    json_auto_t *names = folder_names(stage);
    const char *name;
    json_t *unused;
    json_object_foreach (names, name, unused)
        if (unlinkat(stage, name, 0) < 0)
            unlinkat(stage, name, AT_REMOVEDIR);
    return unlinkat(transaction->root, STAGE, AT_REMOVEDIR) == 0 ||
           fail_errno(error, "cannot remove '%s/" STAGE "'", transaction->folder);
}

bool transaction_open(struct transaction *transaction, const char *folder, struct error *error)
{
    *transaction = (struct transaction){folder, .stage = -1, .guardian_pipe = -1};
    autoclose int root = transaction->root = open(folder, O_DIRECTORY | O_CLOEXEC);
    if (root < 0 || flock(root, LOCK_EX) < 0)
        return fail_errno_as(error, ERROR_OUTPUT, "cannot open the workspace '%s'", folder);
    return settle(transaction, error) && take_fd(&root) >= 0;
}

/* The guardian shares the lock. It has its own process group and its own name, so a signal that is
 * sent to mvbox by either does not reach it. */
static bool start_guardian(struct transaction *transaction)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return false;
    autoclose int lifeline = ends[0];
    transaction->guardian_pipe = ends[1];
    transaction->guardian = fork();
    if (transaction->guardian != 0)
        return transaction->guardian > 0 && setpgid(transaction->guardian, 0) == 0;

    sigset_t all;
    struct error error;
    char byte;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    prctl(PR_SET_NAME, "mvbox-guardian");
    close(ends[1]);
    if (read(lifeline, &byte, 1) == 0 && !settle(transaction, &error))
        log_line("%s", error.message);
    _exit(EXIT_SUCCESS);
}

bool transaction_begin(struct transaction *transaction, struct error *error)
{
    if (start_guardian(transaction) && mkdirat(transaction->root, STAGE, 0700) == 0)
        transaction->stage = openat(transaction->root, STAGE, O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    return transaction->stage >= 0 ||
           fail_errno_as(error, ERROR_OUTPUT, "cannot write in '%s'", transaction->folder);
}

bool transaction_perform(struct transaction *transaction, struct error *error)
{
    const struct buffer *journal = &transaction->journal;
    int stage = transaction->stage;
    char heading[64];
    write_heading(heading, stage);
    autoclose int fd = folder_create_file(stage, DRAFT);
    if (fd < 0 || !io_write_all(fd, heading, strlen(heading) + 1) ||
        !io_write_all(fd, buffer_data(journal), journal->size) || syncfs(stage) < 0 ||
        renameat(stage, DRAFT, stage, JOURNAL) < 0 || fsync(stage) < 0)
        return fail_errno_as(error, ERROR_OUTPUT, "cannot write in '%s'", transaction->folder);

    const char *step = buffer_data(journal);
    for (size_t i = 0; i < transaction->steps; i++, step += strlen(step) + 1)
        if (!move_entry(transaction->root, stage, i, path_of(step), *step == PUT_IN))
            return fail_errno_as(error, ERROR_OUTPUT, "cannot change '%.200s'", path_of(step));
    return true;
}

bool transaction_commit(struct transaction *transaction, struct error *error)
{
    int stage = transaction->stage;
    return (syncfs(stage) == 0 && renameat(stage, JOURNAL, stage, COMMITTED) == 0) ||
           fail_errno_as(error, ERROR_OUTPUT, "cannot write in '%s'", transaction->folder);
}

bool transaction_close(struct transaction *transaction, struct error *error)
{
    close_fd(&transaction->stage);
    bool settled = settle(transaction, error);
    if (transaction->guardian > 0) {
        kill(transaction->guardian, SIGKILL);
        waitpid(transaction->guardian, NULL, 0);
    }
    close_fd(&transaction->guardian_pipe);
    close_fd(&transaction->root);
    buffer_free(&transaction->journal);
    return settled;
}
