/* Starts a program with only the environment and the descriptors that it is given. */
#pragma once

#include <limits.h>

#include "base/error.h"

#define SPAWN_MAX_FDS 16

struct spawn {
    const char *path;
    char *const *argv;
    /* fds[n] becomes descriptor n. A negative one stays closed, but 0 to 2 become /dev/null. */
    int fds[SPAWN_MAX_FDS];
    size_t fd_count;
    /* Start it as the first process of a PID namespace, and able to make other namespaces. */
    bool isolate;
    /* The folder of the cgroup v2 that it starts in, or -1. */
    int cgroup;
    /* If set, runs in the child, with the descriptors in place, before the program does. */
    bool (*prepare)(void *argument, struct error *error);
    void *argument;
    char *const *variables; /* NULL for none */
    /* Start it as a child of the caller's parent. */
    bool is_sibling;
};

struct child {
    pid_t pid;
    bool isolated; /* false if the host gave no namespaces, which is no error */
};

/* The child leads its own session, so a terminal's signals reach only the caller, and
 * dies when its parent does. After a failure, child->pid is set only for a sibling, which its
 * parent must wait for. */
bool spawn_start(const struct spawn *spawn, struct child *child, struct error *error);

/* Finds a program as a shell does, but never in a relative folder of PATH, and gives a path that
 * holds from any working directory. */
bool spawn_find(const char *program, char path[PATH_MAX]);
