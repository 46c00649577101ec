/* A workspace's changes, and the file in which a record keeps them. docs/workspace.md gives the
 * format. Users keep these files, so every later release must read version 1. */
#pragma once

#include "audit/record.h"

#define CHANGESET_FILE "changes"

/* These are git's modes. */
enum file_mode {
    MODE_ABSENT = 0,
    MODE_FILE = 0100644,
    MODE_PROGRAM = 0100755,
    MODE_LINK = 0120000,
};

/* A file before or after a change. The contents of a link are its target. */
struct version {
    enum file_mode mode;
    uint64_t offset, size; /* within the changeset's `contents` */
};

struct change {
    const char *path; /* satisfies tree_path_is_valid() */
    const char *held; /* why it is not applied unasked; or NULL */
    struct version before, after;
};

struct changeset {
    const char *folder;    /* the project's absolute path */
    struct buffer changes; /* of struct change, in the order of their paths */
    const char *contents;  /* a mapped file, or NULL */
    size_t mapped;
};

#define EACH_CHANGE(each, set)                                                                     \
    for (const struct change *(each) = (const void *)buffer_data(&(set)->changes);                 \
         (const char *)(each) < buffer_data(&(set)->changes) + (set)->changes.size; (each)++)

static inline size_t changeset_count(const struct changeset *set)
{
    return set->changes.size / sizeof(struct change);
}

/* Makes the first `size` bytes of a file the set's contents. False with errno. */
bool changeset_map(struct changeset *set, int fd, size_t size);

/* Stores the set in the record, which lists and so signs it. */
void changeset_store(const struct changeset *set, struct record *record);

/* Reads the changes from a record's folder into a zeroed set. `name` is for errors. */
bool changeset_load(struct changeset *set, int folder, const char *name, struct error *error);

/* An array of {"path", "change", "held"}, with "path_base64" for a path that is not UTF-8. */
json_t *changeset_describe(const struct changeset *set);

/* Leaves it zeroed. */
void changeset_free(struct changeset *set);
