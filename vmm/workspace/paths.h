/* Paths within a workspace. They are bytes, and need not be UTF-8. */
#pragma once

#include <string.h>

#include "base/json.h"

/* Sets `size` to the length of each folder's path that leads to `path`, and then to its own. */
#define EACH_PREFIX(size, path)                                                                    \
    for (size_t(size) = strcspn(path, "/"); (size) > 0;                                            \
         (size) = (path)[size] ? (size) + 1 + strcspn((path) + (size) + 1, "/") : 0)

/* A set of paths is a JSON object. */
static inline void path_set_add(json_t *set, const char *path, size_t size)
{
    if (json_object_setn_new_nocheck(set, path, size, json_true()) < 0)
        abort();
}

/* Whether `path` is, or lies in, something named ".git" on any file system. */
bool path_is_gits(const char *path);

/* Whether it is, or lies in, one of mvbox's own temporary files. */
bool path_is_reserved(const char *path);

/* The length of the first prefix of `path` that is a link beneath `root`; 0 if none is. The search
 * begins after `start` bytes. */
size_t path_find_link(int root, const char *path, size_t start);
