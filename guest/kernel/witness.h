/* SPDX-License-Identifier: GPL-2.0 */
/* The calls that hooks.patch adds to the kernel. */
#pragma once

#include <linux/sched.h>
#include <linux/seccomp.h>

#include "abi.h"

struct file;
struct path;

/* A record in the making. It lives on the stack, since a lookup under RCU cannot allocate. */
struct witness_note {
    struct witness_record record;
    char text[WITNESS_MAX_PATH + WITNESS_MAX_DETAIL];
};

/* A filter is inherited and cannot be removed, so no part of a task can get out of sight. */
static inline bool witness_watches(void)
{
    return current->seccomp.mode != SECCOMP_MODE_DISABLED;
}

/* Where a lookup got to, and then each piece of its name that was left. Neither sleeps. */
void witness_begin(struct witness_note *note, const struct path *path);
void witness_extend(struct witness_note *note, const char *rest);

/* These sleep while the queue is full: a flood slows its maker down, and loses nothing. */
void witness_access(struct witness_note *note, enum witness_kind kind, const char *name, int error);
void witness_change(const struct path *path, int error);
void witness_exec(const struct file *program);
void witness_refusal(int syscall, int error);
