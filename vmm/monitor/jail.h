/* The monitor's jail, entered in two stages, both before the first guest instruction. */
#pragma once

#include "proto/monitor.h"

/* The first stage, which needs a single thread: namespaces, an empty root, a uid, no capabilities.
 * Adds to *missing each layer that the host does not allow. */
bool jail_enter(const struct monitor_launch *launch, uint32_t *missing, struct error *error);

/* The second stage, once the machine is built and its threads have started. Sets resource limits,
 * and a filter that permits only the calls that run the machine, or save it if `mode` does. */
bool jail_seal(const struct monitor_launch *launch, struct error *error);

/* Whether the sealed monitor may still stop its vCPUs, and read their state. */
bool jail_lets_stop(const struct monitor_launch *launch);
