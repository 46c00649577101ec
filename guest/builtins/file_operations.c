#include "guest/builtins/file_operations.h"

#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/buffer.h"
#include "base/file/io.h"
#include "base/text.h"
#include "guest/builtins/builtin.h"
#include "guest/builtins/entries.h"
#include "guest/files.h"
#include "proto/builtin.h"
#include "proto/tree/pack.h"

/* Opening a named pipe must not block a builtin. */
#define OPEN (O_NONBLOCK | O_NOCTTY)

static bool copy_bytes(int from, int to)
{
    static char data[64 * KIB];
    ssize_t size;
    while ((size = read(from, data, sizeof data)) > 0)
        if (!io_write_all(to, data, (size_t)size))
            return false;
    return size == 0;
}

bool file_stat(char **operands)
{
    autobuffer struct buffer entries = {0};
    bool is_folder;
    if (!entries_add(&entries, operands[0], WATCHED_NONE, &is_folder))
        return false;
    builtin_send(PART_ENTRIES, buffer_data(&entries), entries.size);
    return true;
}

static bool is_regular(int fd)
{
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return false;
    errno = S_ISDIR(status.st_mode) ? EISDIR : ENXIO;
    return S_ISREG(status.st_mode);
}

static bool make_parents(const char *path)
{
    autofree char *copy = text_copy(path, SIZE_MAX);
    const char *parent = dirname(copy);
    return access(parent, F_OK) == 0 || io_make_folders(parent, 0777);
}

bool file_read(char **operands)
{
    autoclose int fd = open(operands[0], O_RDONLY | OPEN);
    return is_regular(fd) && file_stat(operands) && copy_bytes(fd, STDOUT_FILENO);
}

/* The real path of the file that is being written. */
static char unfinished[PATH_MAX];

static void give_up_writing(int number)
{
    unlink(unfinished);
    _exit(128 + number);
}

/* The file is written in place, so that it keeps its mode and its links, and needs no room twice. A
 * file that was cut short is removed, so that nobody takes it for whole. */
bool file_write(char **operands)
{
    sigset_t interrupt;
    sigemptyset(&interrupt);
    sigaddset(&interrupt, SIGINT);
    sigprocmask(SIG_BLOCK, &interrupt, NULL);
    autoclose int fd = make_parents(operands[0])
                           ? open(operands[0], O_WRONLY | O_CREAT | O_TRUNC | OPEN, 0666)
                           : -1;
    if (!is_regular(fd) || !realpath(operands[0], unfinished))
        return false;
    signal(SIGINT, give_up_writing);
    sigprocmask(SIG_UNBLOCK, &interrupt, NULL);
    if (metadata_replace(fd, operands + 1) && copy_bytes(STDIN_FILENO, fd))
        return file_stat(operands);
    int failure = errno;
    unlink(unfinished);
    errno = failure;
    return false;
}

bool file_mkdir(char **operands)
{
    struct stat status;
    if (make_parents(operands[0]) && mkdir(operands[0], 0777) == 0)
        return file_stat(operands);
    if (errno == EEXIST && stat(operands[0], &status) == 0)
        errno = S_ISDIR(status.st_mode) ? EEXIST : ENOTDIR;
    return false;
}

struct listing {
    struct buffer *entries;
    unsigned long depth;
};

/* An entry that has disappeared, or that the task may not read, is skipped. */
static bool list_child(const char *path, void *context)
{
    const struct listing *listing = context;
    bool is_folder;
    if (entries_add(listing->entries, path, WATCHED_NONE, &is_folder) && is_folder &&
        listing->depth > 1)
        each_child(path, list_child, &(struct listing){listing->entries, listing->depth - 1});
    errno = E2BIG;
    return listing->entries->size <= BUILTIN_MAX_LISTING;
}

bool file_list(char **operands)
{
    autobuffer struct buffer entries = {0};
    if (!each_child(operands[0], list_child,
                    &(struct listing){&entries, strtoul(operands[1], NULL, 10)}))
        return false;
    builtin_send(PART_ENTRIES, buffer_data(&entries), entries.size);
    return true;
}

static bool remove_tree(const char *path, void *unused)
{
    struct stat status;
    if (lstat(path, &status) < 0)
        return errno == ENOENT;
    return (!S_ISDIR(status.st_mode) || each_child(path, remove_tree, unused)) && remove(path) == 0;
}

bool file_remove(char **operands)
{
    return remove_tree(operands[0], NULL);
}

/* `context` is the move's operands, and `path` lies beneath the first. */
static bool copy_tree(const char *path, void *context)
{
    char **operands = context, target[PATH_MAX] = "";
    autofree char *copy = NULL;
    struct stat status;
    if (lstat(path, &status) < 0 ||
        asprintf(&copy, "%s%s", operands[1], path + strlen(operands[0])) < 0)
        return false;
    if (S_ISDIR(status.st_mode))
        return mkdir(copy, status.st_mode | S_IRWXU) == 0 && each_child(path, copy_tree, context);
    if (unlink(copy) < 0 && errno != ENOENT)
        return false;
    if (S_ISLNK(status.st_mode))
        return readlink(path, target, sizeof target - 1) >= 0 && symlink(target, copy) == 0;
    autoclose int from = open(path, O_RDONLY | OPEN);
    autoclose int to =
        is_regular(from) ? open(copy, O_WRONLY | O_CREAT | O_EXCL, status.st_mode) : -1;
    return to >= 0 && metadata_copy(path, to) && copy_bytes(from, to);
}

/* The task's writable folders are separate mounts, so a move between them has to copy. */
bool file_move(char **operands)
{
    struct stat status;
    if (lstat(operands[0], &status) < 0 || !make_parents(operands[1]))
        return false;
    if (rename(operands[0], operands[1]) == 0)
        return file_stat(operands + 1);
    autofree char *source = text_copy(operands[0], SIZE_MAX);
    return errno == EXDEV && access(dirname(source), W_OK) == 0 &&
           copy_tree(operands[0], operands) && remove_tree(operands[0], NULL) &&
           file_stat(operands + 1);
}

bool file_which(char **operands)
{
    autofree char *folders = text_copy(getenv("PATH") ?: "", SIZE_MAX);
    for (char *rest = folders, *folder; (folder = strsep(&rest, ":"));) {
        autofree char *path = NULL;
        if (asprintf(&path, "%s/%s", folder, operands[0]) >= 0 && access(path, X_OK) == 0)
            return true;
    }
    errno = ENOENT;
    return false;
}

static bool complain(const struct error *error)
{
    dprintf(STDERR_FILENO, "%s", error->message);
    errno = EIO;
    return false;
}

bool file_pack(char **operands)
{
    static char data[64 * KIB];
    const struct pack_source source = {operands[0], operands[1]};
    __attribute__((cleanup(pack_end))) struct pack pack;
    struct error error;
    pack_begin(&pack, &(struct pack_options){&source, 1, strtoull(operands[2], NULL, 10)});
    for (size_t size = sizeof data; size == sizeof data;) {
        if (!pack_read(&pack, data, sizeof data, &size, &error))
            return complain(&error);
        if (!io_write_all(STDOUT_FILENO, data, size))
            return false;
    }
    return true;
}

bool file_unpack(char **operands)
{
    struct error error;
    int folder = access(operands[0], F_OK) == 0 || io_make_folders(operands[0], 0777)
                     ? open(operands[0], O_PATH | O_DIRECTORY)
                     : -1;
    return (folder >= 0 ? files_unpack(STDIN_FILENO, folder, &error)
                        : fail_errno(&error, "cannot use the folder '%s'", operands[0])) ||
           complain(&error);
}
