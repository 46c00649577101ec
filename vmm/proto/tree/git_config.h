/* Finds the keys in a git configuration file that make git run a program, or read another file.
 * libgit2's parser is of no use here: it reads only from a path, and it follows includes. */
#pragma once

#include "base/util.h"

/* Keys are numbered from 1. */
#define GIT_KEY_NONE 0

struct git_config {
    const char *text;
    size_t size;
    bool truncated; /* the file is longer than `text` */
    /* Whether core.worktree may have this value. Each submodule sets that key. */
    bool (*allows_worktree)(const void *owner, const char *value);
    const void *owner;
};

/* The number of the first such key. The text is untrusted, and need not be git's at all. */
uint32_t git_config_find_program(const struct git_config *config);

/* Such as "core.fsmonitor", with no subsection. NULL if no key has that number. */
const char *git_config_key_name(uint32_t key);
