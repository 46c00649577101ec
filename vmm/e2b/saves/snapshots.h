/* A tenant's snapshots, which are saves that serve as templates. Each is an object as a broker
 * lists it (proto/broker.h), whose note has its "name" and the "template" that it runs. */
#pragma once

#include "e2b/sandboxes.h"

/* The tenant's snapshot with this id or name, or NULL. */
json_t *snapshots_find(const struct tenant *tenant, const char *name);

/* It takes the place of one with the same name. */
void snapshots_add(struct sandboxes *sandboxes, struct tenant *tenant, json_t *snapshot);

/* Returns the outcome, as store_remove() does. */
json_t *snapshots_remove(struct sandboxes *sandboxes, struct tenant *tenant,
                         const json_t *snapshot);

/* Removes those that have expired. Returns when to call it again. */
int64_t snapshots_tick(struct sandboxes *sandboxes);

static inline const char *snapshot_name(const json_t *snapshot)
{
    return field_text(json_object_get(snapshot, "note"), "name");
}

static inline const char *snapshot_template(const json_t *snapshot)
{
    return field_text(json_object_get(snapshot, "note"), "template");
}
