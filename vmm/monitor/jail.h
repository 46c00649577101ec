/* The monitor's jail, entered in two stages, both before the first guest instruction. */
#pragma once

#include "proto/monitor.h"

/* First, while there is one thread: namespaces, an empty root, a uid, no capabilities.
 * Adds to *missing each layer that the host does not allow. */
bool jail_enter(const struct monitor_launch *launch, uint32_t *missing, struct error *error);

/* Last, with the machine built and its threads started: limits, and a filter that leaves
 * only the system calls and ioctls that it takes to run it, and in `mode` to save it. */
bool jail_seal(enum monitor_mode mode, struct error *error);
