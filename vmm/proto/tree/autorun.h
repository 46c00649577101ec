/* Recognises autorun files: those that the user's tools run unasked, such as git's hooks. A task
 * that could put one into the user's folders would have a way out of its sandbox. */
#pragma once

#include "base/buffer.h"

/* Only this much of a file is read. A longer git configuration counts as an autorun file. */
#define AUTORUN_MAX_CONTENTS MIB

/* Why a file is an autorun file. It holds only numbers, so that a message can carry it. */
struct autorun_cause {
    uint32_t row;     /* of the table in autorun.c, from 1; 0 for an ordinary file */
    uint32_t git_key; /* see git_config.h */
};

/* Which autorun files may be written beneath a root. */
enum autorun_policy {
    AUTORUN_WRITE_NONE,
    AUTORUN_WRITE_WITHIN, /* the root is new: all but those whose match begins above it */
    AUTORUN_WRITE_ALL,
};

/* The check of one file. */
struct autorun_check {
    const char *path;
    uint32_t row;
    /* The name that matched begins above the root, as for "tasks.json" in a root ".vscode". */
    bool begins_above;
    struct buffer contents;
    bool truncated;
};

/* `root` is the absolute path of a folder of the host, or empty. `path` lies beneath it, satisfies
 * tree_path_is_valid(), and is borrowed until the end. */
void autorun_begin(struct autorun_check *check, const char *root, const char *path);

/* Takes the next piece of the file, and keeps it only if the name leaves the answer open. */
void autorun_feed(struct autorun_check *check, const char *data, size_t size);

/* Parses what was kept, so only a confined process should call it for a guest's file. */
struct autorun_cause autorun_end(struct autorun_check *check);

/* Frees a check that will not be ended. Safe on one that is zeroed or has ended. */
void autorun_discard(struct autorun_check *check);

/* The path as the laxest file system sees it, with a slash at each end. To be freed. */
char *autorun_fold(const char *path);

/* Such as "a hook that git runs". NULL if no row has that number. */
const char *autorun_reason(uint32_t row);
