/* Gets a sandbox's guest ready by the fastest way that its settings allow. */
#pragma once

#include "vm/cache.h"

struct sandbox;
struct sandbox_config;

struct start {
    bool has_cache;
    struct cache cache; /* open until the guest has started */
    bool from_snapshot, from_save;
    bool warm;    /* it has a parked cell runner */
    int snapshot; /* if it is from one, until that has been checked */
    bool is_for_pool, from_pool;
    bool has_standby;
    int standby; /* see proto/pool.h; open until the sandbox is freed, since it holds the cgroup */
};

/* The option for which such a sandbox cannot use a pool's VM, or NULL. */
const char *start_pool_obstacle(const struct sandbox_config *config);

/* These two give start_guest() a head start, and leave any error for it to meet again. The first
 * takes a VM from a pool if it can, and comes before the helper and the cgroup are made. */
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

/* Lets a pool's VM and its cgroup go. A child of the broker calls it too, so that it does not keep
 * them alive. */
void start_leave_standby(struct start *start);

void start_close(struct start *start);
