/* Makes snapshots, in a VM of their own. No task's data, settings or name reach it. */
#pragma once

#include "broker/sandbox.h"
#include "vm/cache.h"

/* Boots, preloads the image's modules if `warm`, saves, and publishes in the cache. */
bool builder_build(const struct resources *resources, const struct cache *cache, bool warm,
                   struct error *error);
