/* A file that gets its name only once it is whole. Until then it has none, so a process
 * that is killed leaves nothing. On a file system without O_TMPFILE it has a hidden one. */
#pragma once

#include "base/util.h"

#define STAGED_PREFIX ".mvbox-"

struct staged {
    int fd;     /* to write to; -1 if there is no file */
    int folder; /* borrowed */
    char name[32];
};

/* Each returns false with errno set. `access` is O_WRONLY or O_RDWR. */
bool staged_open(struct staged *staged, int folder, int access, mode_t mode);

/* Names and closes the file. If the name is taken, it fails with EEXIST unless `replace`.
 * What it replaces is unlinked, never written to or followed. */
bool staged_commit(struct staged *staged, const char *name, bool replace);

/* Removes a file that was not committed. Keeps errno. */
void staged_discard(struct staged *staged);
