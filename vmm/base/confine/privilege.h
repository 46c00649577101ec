/* Giving up privilege, and the names of the layers of protection that a host may lack. */
#pragma once

#include <linux/capability.h>

#include "base/error.h"

enum layer {
    LAYER_HARDWARE = BIT(0),
    LAYER_NAMESPACES = BIT(1),
    LAYER_EMPTY_ROOT = BIT(2),
    LAYER_UID = BIT(3),
    LAYER_LANDLOCK = BIT(4),
    LAYER_CGROUP = BIT(5),
    LAYERS_ALL = BIT(6) - 1,
};

/* Takes on `uid` and `gid` with no other groups. False, with errno, if that is not allowed. */
bool privilege_become(uid_t uid, gid_t gid);

/* Keeps the capabilities of a new user namespace across execve(), which would otherwise
 * drop them from a process whose uid is not mapped there. */
bool privilege_keep_for_exec(void);

/* Gives up every capability, and the means to regain one. The process then leaves no core
 * dump, cannot be traced by its user, and dies with its parent. Call it after any change
 * of uid, which undoes the last of these. */
bool privilege_drop(struct error *error);

/* The same for a process that outlives its parent. If it is root, it keeps `capabilities`, which
 * has a BIT() for each. */
bool privilege_drop_except(uint32_t capabilities, struct error *error);

/* Opens a file as a process would that lacks one capability. -1 with errno. */
int privilege_open_without(const char *path, int flags, int capability);
