/* Gets a sandbox's guest ready by the fastest way that its settings allow. */
#pragma once

#include "base/error.h"

struct sandbox;

struct start {
    bool from_snapshot;
    bool warm;    /* it has a parked cell runner */
    int snapshot; /* if it is from one, until that has been checked */
};

/* Restores a snapshot, which is first built if it is missing, stale or damaged. If that cannot be
 * done, says so and boots. A sandbox for cells gets the image's warm snapshot. */
bool start_guest(struct sandbox *sandbox, struct error *error);

/* For a guest that has crashed. Reads the snapshot that it came from, and fails if that is damaged.
 * The snapshot is then gone from the cache. Leaves `error` alone otherwise. */
bool start_check_snapshot(struct sandbox *sandbox, struct error *error);

void start_close(struct start *start);
