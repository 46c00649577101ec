/* A root file system that is being put together from input that is not trusted.
 *
 * Its names live in memory, and the contents of its files under numbers in one folder. So no
 * path or link of the input is ever resolved by the host: here, each stays within the root. */
#pragma once

#include <sys/stat.h>

#include "image/convert/job.h"

/* With the path of the store before it, this must fit in PATH_MAX for mkfs.erofs. */
#define ROOTFS_MAX_PATH 2048
#define ROOTFS_MAX_DEPTH 128

struct node {
    const char *name;
    struct node *parent;
    mode_t mode; /* 0 once it has been removed */
    struct timespec time;
    uint64_t number; /* of a file's contents */
    char *target;    /* of a symbolic link */
    void *children;  /* a tree of <search.h> */
    uint16_t path_size, depth;
    uint32_t layer; /* the last that gave it, or anything beneath it */
    uint32_t swept; /* the last layer that has hidden what lower ones put in it */
};

struct rootfs {
    struct job *job;
    struct node root;
    int contents;
    uint32_t layer;         /* the one that is being added; the caller counts it up */
    uint64_t size, entries; /* of all that was ever added, for the job's limits */
    bool has_program;
};

struct addition {
    const char *path;
    mode_t mode;
    struct timespec time;
    uint64_t size;         /* of a file */
    const char *target;    /* of a symbolic link */
    const char *linked_to; /* if set, it is a hard link to this path */
};

/* Makes the folder `scratch` for the contents. Call rootfs_close() in any case. */
bool rootfs_open(struct rootfs *rootfs, struct job *job, const char *scratch, struct error *error);
void rootfs_close(struct rootfs *rootfs);
#define autorootfs __attribute__((cleanup(rootfs_close)))
#define ROOTFS_CLOSED                                                                              \
    {                                                                                              \
        .contents = -1                                                                             \
    }

/* Adds an entry in place of whatever has its path, but a folder keeps what is in it. For a file,
 * sets *fd to a descriptor for its contents, which have their size already; otherwise to -1. */
bool rootfs_add(struct rootfs *rootfs, const struct addition *entry, int *fd, struct error *error);

/* Removes what lower layers have put at `path`, or with `only_beneath` in it. */
bool rootfs_hide(struct rootfs *rootfs, const char *path, bool only_beneath, struct error *error);

/* NULL if there is nothing at `path`. With `follow`, never a symbolic link. */
const struct node *rootfs_find(struct rootfs *rootfs, const char *path, bool follow);

/* The one name in `folder`; NULL if it has none, or more. */
const struct node *rootfs_only_child(const struct node *folder);

/* Opens the file at `path` for reading; -1 with errno. */
int rootfs_read(struct rootfs *rootfs, const char *path);

/* Makes a real tree of it in the new folder `path`, and gives the latest time in it. */
bool rootfs_write(struct rootfs *rootfs, const char *path, int64_t *latest, struct error *error);
