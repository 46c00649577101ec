/* Gets a sandbox ready by the fastest way that its settings allow. */
#pragma once

#include "broker/sandbox.h"

struct start {
    bool from_snapshot;
    bool warm; /* it has a parked cell runner */
};

/* Restores a snapshot, which is first built if it is missing, stale or damaged. If that
 * cannot be done, says so and boots. `for_cell` asks for the image's warm snapshot. Call
 * sandbox_destroy() also after a failure. */
bool start_sandbox(struct sandbox *sandbox, const struct resources *resources, const char *id,
                   bool for_cell, struct start *start, struct error *error);
