/* A root file system that is being built from untrusted input.
 *
 * Its directory tree lives in memory, and each file's contents lie in one scratch folder under a
 * number. The host's kernel therefore never resolves a path or a link of the input, and this code
 * resolves them within the root. */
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
    uint32_t layer; /* the last layer that added this node or one beneath it */
    uint32_t swept; /* the last layer that hid the entries of lower layers in it */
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

/* Adds an entry, replacing whatever has its path; a folder that replaces a folder keeps its
 * entries. For a file, sets *fd to a descriptor, already of the right size, to write the contents
 * to. Otherwise sets it to -1. */
bool rootfs_add(struct rootfs *rootfs, const struct addition *entry, int *fd, struct error *error);

/* Removes what lower layers have put at `path`, or with `only_beneath` what they put inside it. */
bool rootfs_hide(struct rootfs *rootfs, const char *path, bool only_beneath, struct error *error);

/* Returns the node at `path`, or NULL. With `follow`, a final symbolic link is followed. */
const struct node *rootfs_find(struct rootfs *rootfs, const char *path, bool follow);

/* Returns the only entry of `folder`; NULL if it has none, or several. */
const struct node *rootfs_only_child(const struct node *folder);

/* Opens the file at `path` for reading; -1 with errno. */
int rootfs_read(struct rootfs *rootfs, const char *path);

/* Writes the tree into the new folder `path`, and sets *latest to its latest modification time. */
bool rootfs_write(struct rootfs *rootfs, const char *path, int64_t *latest, struct error *error);
