/* Makes snapshots, in a VM of their own. No task's data, settings or name reach it. */
#pragma once

#include "sandbox/cache.h"

/* The most that building a snapshot may take. */
int64_t builder_deadline(const struct blueprint *blueprint);

/* Boots, preloads the image's modules if `warm`, saves, and publishes in the cache. */
bool builder_build(const struct blueprint *blueprint, const struct cache *cache, bool warm,
                   struct error *error);
