/* Sets up the guest's file systems, resource limits, clock, entropy and host name. */
#pragma once

#include "base/error.h"
#include "proto/frame.h"

#define TASK_UID 1000
#define TASK_FOLDER "/task"
#define TASK_HOME "/home/task"
/* A link to TASK_FOLDER, unless the image has this path, or user.h turns the link around. */
#define USER_FOLDER "/home/user"

struct system {
    int writable; /* the root of the file system that holds all that the task can write */
    int hosts;    /* /etc/hosts, open for appending */
    int cgroup;   /* the cgroup that holds every execution */
    uint64_t disk, pids;
    bool has_host_disk; /* whose size is the limit; otherwise `writable` is a tmpfs */
    bool is_resumed;    /* from a save, and so its task may have run */
    bool grants_root;   /* see superuser.h */
    bool as_user;       /* see user.h */
};

/* Builds the system from the initramfs, and makes the image the root. All of this ends up
 * in a snapshot. */
bool system_boot(struct system *system, struct error *error);

/* Applies one sandbox's own settings: the time, entropy, host name and limits. */
bool system_configure(struct system *system, const struct frame_configure *settings,
                      struct error *error);

/* The part of that which a guest from a save needs again: the time, entropy and the host name. */
bool system_renew(const struct system *system, const struct frame_configure *settings,
                  struct error *error);

/* While the task is frozen, none of its processes runs an instruction of its own. */
bool system_freeze(const struct system *system, bool frozen, struct error *error);

bool system_disk_is_full(const struct system *system);
