#include "proto/tree/walk.h"

#include <fcntl.h>
#include <string.h>

/* A folder is entered only if any name in it would fit. */
static bool is_cut_off(const struct walk *walk)
{
    return S_ISDIR(walk->status.st_mode) && (walk->start_depth + walk->depth >= TREE_MAX_DEPTH ||
                                             strlen(walk->path) + 1 + NAME_MAX > TREE_MAX_PATH);
}

bool walk_begin(struct walk *walk, const char *source, const char *as, struct error *error)
{
    *walk = (struct walk){.parent = AT_FDCWD, .name = source, .at_start = true};
    strncpy(walk->path, as, TREE_MAX_PATH);
    walk->start_depth = *as != '\0';
    for (const char *slash = as; (slash = strchr(slash, '/')); slash++)
        walk->start_depth++;
    if (stat(source, &walk->status) < 0)
        return fail_errno_as(error, ERROR_INPUT, "cannot read '%s'", source);
    walk->cut_off = is_cut_off(walk);
    return true;
}

int walk_open(const struct walk *walk)
{
    /* O_NONBLOCK: the entry may have become a FIFO since it was looked at. */
    return openat(walk->parent, walk->name,
                  O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY | (walk->at_start ? 0 : O_NOFOLLOW));
}

static bool enter(struct walk *walk, struct error *error)
{
    autoclose int fd = walk_open(walk);
    DIR *folder = fd < 0 ? NULL : fdopendir(fd);
    if (!folder)
        return fail_errno_as(error, ERROR_INPUT, "cannot read the folder '%s'", walk->path);
    take_fd(&fd);
    walk->stack[walk->depth].folder = folder;
    walk->stack[walk->depth++].path_size = strlen(walk->path);
    return true;
}

static const struct dirent *read_entry(DIR *folder)
{
    const struct dirent *entry;
    errno = 0;
    while ((entry = readdir(folder)) &&
           (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0))
        continue;
    return entry;
}

bool walk_next(struct walk *walk, bool *done, struct error *error)
{
    if (S_ISDIR(walk->status.st_mode) && !walk->cut_off && !enter(walk, error))
        return false;
    walk->at_start = false;

    for (; walk->depth > 0; closedir(walk->stack[--walk->depth].folder)) {
        DIR *folder = walk->stack[walk->depth - 1].folder;
        size_t size = walk->stack[walk->depth - 1].path_size;
        walk->path[size] = '\0';
        const struct dirent *entry = read_entry(folder);
        if (!entry && errno)
            return fail_errno_as(error, ERROR_INPUT, "cannot read the folder '%s'", walk->path);
        if (!entry)
            continue;

        walk->parent = dirfd(folder);
        walk->name = entry->d_name;
        if (size > 0)
            walk->path[size++] = '/';
        memcpy(walk->path + size, entry->d_name, strlen(entry->d_name) + 1);
        if (fstatat(walk->parent, walk->name, &walk->status, AT_SYMLINK_NOFOLLOW) < 0)
            return fail_errno_as(error, ERROR_INPUT, "cannot read '%s'", walk->path);
        walk->cut_off = is_cut_off(walk);
        *done = false;
        return true;
    }
    *done = true;
    return true;
}

void walk_end(struct walk *walk)
{
    while (walk->depth > 0)
        closedir(walk->stack[--walk->depth].folder);
}
