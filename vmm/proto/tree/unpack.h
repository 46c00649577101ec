/* Reads a tree that arrives in pieces of any size, checks it, and hands on its entries.
 * The tree is not trusted: whatever breaks its format or its limits is ERROR_GUEST. */
#pragma once

#include "base/error.h"
#include "proto/tree/tree.h"

/* For each entry, `begin` is called, then `bytes` for each piece, then `end`. `path` satisfies
 * tree_path_is_valid(), and stays valid until `end` returns. */
struct unpack_sink {
    bool (*begin)(void *owner, const struct tree_entry *entry, const char *path, struct error *);
    bool (*bytes)(void *owner, const char *data, size_t size, struct error *);
    bool (*end)(void *owner, const struct tree_entry *entry, const char *path, struct error *);
};

struct unpack {
    const struct unpack_sink *sink;
    void *owner;
    uint64_t bytes_allowed;
    uint64_t entries;

    struct tree_entry entry;
    char path[TREE_MAX_PATH + 1];
    uint64_t position; /* within the current entry */
};

void unpack_begin(struct unpack *unpack, uint64_t max_bytes, const struct unpack_sink *sink,
                  void *owner);
bool unpack_write(struct unpack *unpack, const char *data, size_t size, struct error *error);

/* Fails if the tree stops in the middle of an entry. */
bool unpack_end(const struct unpack *unpack, struct error *error);
