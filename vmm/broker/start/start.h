/* Gets a sandbox's guest ready by the fastest way that its settings allow. */
#pragma once

#include "vm/cache.h"

struct sandbox;

struct start {
    bool has_cache;
    struct cache cache; /* open until the guest has started */
    bool from_snapshot;
    bool warm;    /* it has a parked cell runner */
    int snapshot; /* if it is from one, until that has been checked */
    bool is_for_pool;
};

/* These two give start_guest() a head start, and leave any error for it to meet again. The first
 * comes before the helper and the cgroup are made, and the second after. */
void start_find(struct sandbox *sandbox);
void start_launch(struct sandbox *sandbox);

/* Restores a snapshot, which is first built if it is missing, stale or damaged. If that cannot be
 * done, says so and boots. A sandbox for cells gets the image's warm snapshot. */
bool start_guest(struct sandbox *sandbox, struct error *error);

/* The part of that which restores. The guest takes `name` as in guest_start(). */
bool start_restore(struct sandbox *sandbox, const char *name, struct error *error);

/* For a guest that has crashed. Reads the snapshot that it came from, and fails if that is damaged.
 * The snapshot is then gone from the cache. Leaves `error` alone otherwise. */
bool start_check_snapshot(struct sandbox *sandbox, struct error *error);

void start_close(struct start *start);
