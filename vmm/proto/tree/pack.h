/* Turns files into a tree, a piece at a time. What a tree cannot hold, or what is over its
 * limits, becomes a TREE_REFUSED entry. */
#pragma once

#include "base/buffer.h"
#include "proto/tree/walk.h"

struct pack_source {
    const char *path;
    const char *name; /* in the tree; empty for the contents of a folder */
};

struct pack_options {
    const struct pack_source *sources;
    size_t source_count;
    uint64_t max_bytes;
    bool keep_symlinks;
    /* If set, an entry for which it is true is left out. */
    bool (*skip)(void *owner, const char *path, const struct stat *status);
    void *owner;
    /* The same, but a folder is left out with all that is in it. */
    bool (*omit)(void *owner, const struct walk *walk);
};

struct pack {
    struct pack_options options;
    size_t next_source;
    bool walking, finished;
    struct walk walk;
    uint64_t entries, bytes;
    struct buffer header; /* the current entry, up to the contents of a file */
    int file;
    uint64_t file_left;
};

void pack_begin(struct pack *pack, const struct pack_options *options);

/* Puts the next bytes of the tree in `data`, and their number in *size: fewer than
 * `capacity` only at the end. */
bool pack_read(struct pack *pack, char *data, size_t capacity, size_t *size, struct error *error);

/* Adds a TREE_DELETED entry after the end, for pack_read() to give. */
void pack_add_deleted(struct pack *pack, const char *path);

void pack_end(struct pack *pack);
