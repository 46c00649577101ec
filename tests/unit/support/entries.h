/* Writes the entries of a tree, whether or not they are allowed. */
#pragma once

#include <string.h>

#include "base/buffer.h"
#include "proto/tree/tree.h"

static inline void entries_add_header(struct buffer *tree, struct tree_entry entry,
                                      const char *path)
{
    entry.path_size = (uint16_t)strlen(path);
    buffer_append(tree, &entry, sizeof entry);
    buffer_append(tree, path, entry.path_size);
}

static inline void entries_add(struct buffer *tree, enum tree_kind kind, const char *path,
                               const char *text)
{
    entries_add_header(tree, (struct tree_entry){strlen(text), .kind = (uint8_t)kind}, path);
    buffer_append(tree, text, strlen(text));
}
