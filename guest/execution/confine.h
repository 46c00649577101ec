/* Takes from a process all that a task must not have. */
#pragma once

#include "base/error.h"

enum identity {
    IDENTITY_TASK,    /* TASK_UID, with no capability and no way to gain one */
    IDENTITY_SUDOER,  /* the same, but a set-id program can make it IDENTITY_ROOT */
    IDENTITY_ROOT,    /* uid 0, with power over files and the task's users, and no more */
    IDENTITY_BUILDER, /* uid 0, with every capability; see build.h */
};

/* Sets the caller's limits, identity and system call filter. The filter is the same for every
 * identity, and *listener gets its descriptor. */
bool confine_self(enum identity identity, int *listener, struct error *error);
