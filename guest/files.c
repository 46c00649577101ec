#include "guest/files.h"

#include <fcntl.h>
#include <limits.h>
#include <search.h>
#include <string.h>
#include <sys/fsuid.h>

#include "base/file/io.h"
#include "guest/system/system.h"
#include "proto/tree/beneath.h"
#include "proto/tree/pack.h"
#include "proto/tree/unpack.h"

/* An input keeps its modification time from the host, so any write in the guest changes that time,
 * however soon it happens. */
struct input {
    const char *path;
    ino_t inode;
    mode_t mode;
    off_t size;
    struct timespec modified, changed;
    uint32_t seen_by; /* the last collection that found something at its path */
};

static int compare_inputs(const void *a, const void *b)
{
    return strcmp(((const struct input *)a)->path, ((const struct input *)b)->path);
}

static void remember(struct files *files, const char *path, const struct stat *status)
{
    struct input *input = must(malloc(sizeof *input + strlen(path) + 1));
    *input = (struct input){memcpy(input + 1, path, strlen(path) + 1),
                            status->st_ino,
                            status->st_mode,
                            status->st_size,
                            status->st_mtim,
                            status->st_ctim};
    struct input **place = must(tsearch(input, &files->inputs, compare_inputs));
    if (*place != input) {
        free(*place);
        *place = input;
    }
}

static bool same_time(struct timespec a, struct timespec b)
{
    return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}

struct collect {
    struct files *files;
    uint32_t operation;
    struct pack pack;
    bool owes_deletions, failed;
    struct error error;
};

static bool is_unchanged(void *owner, const char *path, const struct stat *status)
{
    struct collect *collect = owner;
    struct input **found = tfind(&(struct input){path}, &collect->files->inputs, compare_inputs);
    if (!found)
        return false;
    struct input *input = *found;
    input->seen_by = collect->operation;
    if (S_ISDIR(input->mode))
        return S_ISDIR(status->st_mode);
    return input->inode == status->st_ino && input->mode == status->st_mode &&
           input->size == status->st_size && same_time(input->modified, status->st_mtim) &&
           same_time(input->changed, status->st_ctim);
}

struct put {
    struct files *files; /* NULL for files that are no inputs, and replace what is in their way */
    uint32_t operation;
    struct unpack unpack;
    struct beneath beneath;
    int folder, file;
    uid_t owner; /* of the task's folder */
    const char *name;
    struct buffer target; /* of a symbolic link */
    bool failed;
    struct error error;
};

static bool put_begin(void *owner, const struct tree_entry *entry, const char *path,
                      struct error *error)
{
    struct put *put = owner;
    put->folder = beneath_parent(&put->beneath, path, &put->name);
    bool made = put->folder >= 0;
    if (made && !put->files && entry->kind != TREE_FOLDER && entry->kind != TREE_REFUSED)
        made = unlinkat(put->folder, put->name, 0) == 0 || errno == ENOENT;
    if (made && entry->kind == TREE_FOLDER) {
        made = mkdirat(put->folder, put->name, 0755) == 0 || errno == EEXIST;
    } else if (made && (entry->kind == TREE_FILE || entry->kind == TREE_PROGRAM)) {
        put->file = openat(put->folder, put->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                           entry->kind == TREE_PROGRAM ? 0755 : 0644);
        made = put->file >= 0;
    }
    return made || fail_errno(error, "cannot create '%s'", path);
}

static bool put_bytes(void *owner, const char *data, size_t size, struct error *error)
{
    struct put *put = owner;
    if (put->file < 0)
        buffer_append(&put->target, data, size);
    return put->file < 0 || io_write_all(put->file, data, size) ||
           fail_errno(error, "cannot write '%s'", put->unpack.path);
}

static bool put_end(void *owner, const struct tree_entry *entry, const char *path,
                    struct error *error)
{
    struct put *put = owner;
    close_fd(&put->file);
    /* A folder that was there before may not be the task's. */
    if (entry->kind == TREE_REFUSED || (entry->kind == TREE_FOLDER && !put->files))
        return true;
    if (entry->kind == TREE_SYMLINK) {
        buffer_append(&put->target, "", 1);
        if (symlinkat(buffer_data(&put->target), put->folder, put->name) < 0)
            return fail_errno(error, "cannot create '%s'", path);
        buffer_consume(&put->target, put->target.size);
    }
    const struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, {entry->seconds, entry->nanoseconds}};
    struct stat status;
    if (utimensat(put->folder, put->name, times, AT_SYMLINK_NOFOLLOW) < 0 ||
        fstatat(put->folder, put->name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return fail_errno(error, "cannot set the time of '%s'", path);
    if (put->files)
        remember(put->files, path, &status);
    return true;
}

static struct put *put_open(struct files *files, uint32_t operation, int folder)
{
    static const struct unpack_sink sink = {put_begin, put_bytes, put_end};
    struct put *put = must(malloc(sizeof *put));
    *put = (struct put){files, operation, .file = -1};
    unpack_begin(&put->unpack, UINT64_MAX, &sink, put);
    beneath_begin(&put->beneath, folder);
    return put;
}

static void put_free(struct put *put)
{
    close_fd(&put->file);
    close_fd(&put->beneath.root);
    beneath_end(&put->beneath);
    buffer_free(&put->target);
    free(put);
}

bool files_unpack(int tree, int folder, struct error *error)
{
    static char data[64 * KIB];
    struct put *put = put_open(NULL, 0, folder);
    bool healthy = true;
    for (ssize_t size; healthy && (size = read(tree, data, sizeof data)) > 0;)
        healthy = unpack_write(&put->unpack, data, (size_t)size, error);
    healthy = healthy && unpack_end(&put->unpack, error);
    put_free(put);
    return healthy;
}

static void act_as(uid_t uid)
{
    setfsgid(uid);
    setfsuid(uid);
}

static bool put_write(void *owner, const char *data, size_t size)
{
    struct put *put = owner;
    /* The agent acts as the folder's owner here, so that it does nothing that the task could not
     * do. */
    act_as(put->owner);
    put->failed = put->failed || !unpack_write(&put->unpack, data, size, &put->error);
    act_as(0);
    return !put->failed;
}

static void put_closed(void *owner)
{
    struct put *put = owner;
    bool done = !put->failed && unpack_end(&put->unpack, &put->error);
    link_send(put->files->link, FRAME_DONE, put->operation, put->error.message,
              done ? 0 : strlen(put->error.message));
    put_free(put);
}

void files_put(struct files *files, uint32_t operation)
{
    static const struct endpoint endpoint = {.write = put_write, .closed = put_closed};
    struct put *put =
        put_open(files, operation, open(TASK_FOLDER, O_PATH | O_DIRECTORY | O_CLOEXEC));
    struct stat folder;
    put->owner = fstat(put->beneath.root, &folder) == 0 && folder.st_uid == 0 ? 0 : TASK_UID;
    link_attach(files->link, operation, STREAM_TREE, &endpoint, put);
}

static void add_if_deleted(const void *node, VISIT visit, void *owner)
{
    struct collect *collect = owner;
    const struct input *input = *(const struct input *const *)node;
    if ((visit == postorder || visit == leaf) && input->seen_by != collect->operation &&
        !S_ISDIR(input->mode))
        pack_add_deleted(&collect->pack, input->path);
}

static size_t collect_read(void *owner, char *data, size_t capacity)
{
    struct collect *collect = owner;
    size_t size = 0;
    collect->failed =
        collect->failed || !pack_read(&collect->pack, data, capacity, &size, &collect->error);
    if (collect->failed || size == capacity || !collect->owes_deletions)
        return size;
    collect->owes_deletions = false;
    twalk_r(collect->files->inputs, add_if_deleted, collect);
    return size + collect_read(collect, data + size, capacity - size);
}

static void collect_closed(void *owner)
{
    struct collect *collect = owner;
    link_send(collect->files->link, FRAME_DONE, collect->operation, collect->error.message,
              collect->failed ? strlen(collect->error.message) : 0);
    pack_end(&collect->pack);
    free(collect);
}

void files_collect(struct files *files, uint32_t operation, const struct frame_collect *request)
{
    static const struct pack_source task = {TASK_FOLDER, ""};
    static const struct endpoint endpoint = {.read = collect_read, .closed = collect_closed};
    struct collect *collect = must(malloc(sizeof *collect));
    *collect = (struct collect){files, operation, .owes_deletions = request->as_changes};
    pack_begin(&collect->pack,
               &(struct pack_options){&task, 1, request->max_bytes,
                                      .keep_symlinks = request->as_changes, is_unchanged, collect});
    link_attach(files->link, operation, STREAM_TREE, &endpoint, collect);
}
