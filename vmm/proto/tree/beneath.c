#include "proto/tree/beneath.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

void beneath_begin(struct beneath *beneath, int root)
{
    *beneath = (struct beneath){.root = root, .folder = -1};
}

void beneath_end(struct beneath *beneath)
{
    close_fd(&beneath->folder);
}

/* `name` is the last part of the first `size` bytes of the current path. */
static int enter(struct beneath *beneath, int parent, const char *name, size_t size)
{
    const int flags = O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
    int fd = openat(parent, name, flags);
    if (fd >= 0 || errno != ENOENT || beneath->makes_none || mkdirat(parent, name, 0777) < 0)
        return fd;
    if (beneath->made)
        beneath->made(beneath->owner, beneath->path, size);
    return openat(parent, name, flags);
}

int beneath_folder(struct beneath *beneath, const char *path, size_t size)
{
    if (size == 0)
        return beneath->root;
    if (beneath->folder >= 0 && strlen(beneath->path) == size &&
        memcmp(beneath->path, path, size) == 0)
        return beneath->folder;

    char parts[TREE_MAX_PATH + 1];
    *(char *)mempcpy(parts, path, size) = '\0';
    memcpy(beneath->path, parts, size + 1);
    close_fd(&beneath->folder);
    for (char *rest = parts, *name; (name = strsep(&rest, "/"));) {
        autoclose int parent = take_fd(&beneath->folder);
        beneath->folder = enter(beneath, parent < 0 ? beneath->root : parent, name,
                                (size_t)(name - parts) + strlen(name));
        if (beneath->folder < 0)
            break;
    }
    return beneath->folder;
}

int beneath_parent(struct beneath *beneath, const char *path, const char **name)
{
    const char *slash = strrchr(path, '/');
    *name = slash ? slash + 1 : path;
    return beneath_folder(beneath, path, slash ? (size_t)(slash - path) : 0);
}

int beneath_open_parent(int root, const char *path, const char **name)
{
    struct beneath beneath = {root, .folder = -1, .makes_none = true};
    int parent = beneath_parent(&beneath, path, name);
    return parent == root ? fcntl(root, F_DUPFD_CLOEXEC, 0) : parent;
}
