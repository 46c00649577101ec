/* A file that gets its name only once it is complete. Until then it has no name, so a process
 * that is killed leaves nothing. On a file system without O_TMPFILE it has a hidden name. */
#pragma once

#include "base/util.h"

#define STAGED_PREFIX ".mvbox-"

struct staged {
    int fd;     /* to write to; -1 if there is no file */
    int folder; /* borrowed */
    char name[32];
};

/* What to do if the name is taken. Linux cannot give an unnamed file a taken name in one step, so
 * the two ways to replace differ in what a kill between their steps leaves. */
enum staged_way {
    STAGED_KEEP,     /* fail with EEXIST */
    STAGED_SUPPLANT, /* unlink, then link: a kill can leave neither file */
    STAGED_SWAP,     /* link, then rename: a kill can leave a hidden file */
};

/* Each returns false with errno set. `access` is O_WRONLY or O_RDWR. */
bool staged_open(struct staged *staged, int folder, int access, mode_t mode);

/* Names and closes the file. What it replaces is unlinked, never written to or followed. */
bool staged_commit(struct staged *staged, const char *name, enum staged_way way);

/* Removes a file that was not committed. Keeps errno. */
void staged_discard(struct staged *staged);
