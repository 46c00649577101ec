/* Finds the folder for a path beneath a root, making folders as needed and following no
 * symbolic link. It remembers the last one, since a tree's files come folder by folder. */
#pragma once

#include "proto/tree/tree.h"

struct beneath {
    int root; /* borrowed */
    int folder;
    char path[TREE_MAX_PATH + 1]; /* of `folder` */
    /* If set, it is called for each folder that is made, a parent before its children. */
    void (*made)(void *owner, const char *path, size_t size);
    void *owner;
    bool makes_none; /* a missing folder is ENOENT */
};

void beneath_begin(struct beneath *beneath, int root);

/* Returns the folder whose path is the first `size` bytes of `path`, which satisfies
 * tree_path_is_valid(); or -1 with errno. It is valid until the next call. */
int beneath_folder(struct beneath *beneath, const char *path, size_t size);

/* The same for the folder that holds `path`. Sets *name to the last part of `path`. */
int beneath_parent(struct beneath *beneath, const char *path, const char **name);

/* The same, once: it makes no folder, and the caller closes the descriptor. */
int beneath_open_parent(int root, const char *path, const char **name);

void beneath_end(struct beneath *beneath);
