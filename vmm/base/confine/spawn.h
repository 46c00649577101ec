/* Starts a program with only the environment and the descriptors that it is given. */
#pragma once

#include <limits.h>

#include "base/error.h"

#define SPAWN_MAX_FDS 16
#define WAIT_FOR_PIDFD 3 /* P_PIDFD, which older headers lack */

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
    bool wants_pidfd;
};

struct child {
    pid_t pid;
    bool isolated; /* false if the host gave no namespaces, which is no error */
    int pidfd;     /* if the spawn wants one */
};

/* The child leads its own session, so a terminal's signals reach only the caller, and
 * dies when its parent does. After a failure, child->pid is set only for a sibling, which its
 * parent must wait for. */
bool spawn_start(const struct spawn *spawn, struct child *child, struct error *error);

/* These are for a child that has a pidfd, and do nothing to a zeroed one. The second leaves it
 * zeroed, and does not wait for it to end. */
bool child_signal(const struct child *child, int number);
void child_kill(struct child *child);

/* Waits for a child that has a pidfd to end, and returns a status as wait() gives it. */
int child_wait(const struct child *child);

/* Finds a program as a shell does, but never in a relative folder of PATH, and gives a path that
 * holds from any working directory. */
bool spawn_find(const char *program, char path[PATH_MAX]);
