/* The guest as a system: its file systems, limits, and identity. */
#pragma once

#include "base/error.h"
#include "proto/frame.h"

#define TASK_UID 1000
#define TASK_FOLDER "/task"
#define USER_LINK "/home/user" /* to TASK_FOLDER, unless the image has its own */

struct system {
    int writable; /* the root of the tmpfs that holds all that the task can write */
    int changes;  /* the same for what is written to the image's overlay */
    int hosts;    /* /etc/hosts, open for appending */
    int cgroup;   /* the cgroup that holds every execution */
    uint64_t disk, pids;
};

/* Builds the system from the initramfs, and makes the image the root. All of this ends up
 * in a snapshot. */
bool system_boot(struct system *system, struct error *error);

/* Applies what differs from one sandbox to the next. */
bool system_configure(struct system *system, const struct frame_configure *settings,
                      struct error *error);

bool system_disk_is_full(const struct system *system);
