/* The folder of snapshots. A snapshot is named by all that it depends on, appears whole or
 * not at all, and is never written again. */
#pragma once

#include "base/file/staged.h"
#include "vm/resources.h"

struct cache {
    int folder;
    char name[48]; /* of this resources's snapshot */
    uint64_t limit;
};

/* Creates the folder if need be. `warm` chooses the snapshot with the image's preloads. */
bool cache_open(struct cache *cache, const struct resources *resources, bool warm,
                struct error *error);

/* Opens the snapshot for reading; -1 if there is none, or if it was changed. */
int cache_find(const struct cache *cache);

/* Whether `fd` is still the snapshot that the cache holds. */
bool cache_holds(const struct cache *cache, int fd);

/* Waits until no other process builds this snapshot. Returns a descriptor that holds the
 * lock until it is closed; -1 with an error. */
int cache_lock(const struct cache *cache, struct supervisor *supervisor, int64_t deadline,
               struct error *error);

/* Makes the file the snapshot, and then removes the least recently used of the others until
 * the cache is within its limit. */
bool cache_publish(const struct cache *cache, struct staged *file, struct error *error);

void cache_close(struct cache *cache);
