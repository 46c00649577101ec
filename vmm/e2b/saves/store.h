/* The server cannot open a save. To list or remove some, it starts a broker that does only that. */
#pragma once

#include "e2b/sandboxes.h"

/* Returns the tenant's saves, as proto/broker.h lists them; NULL with an error. It waits for the
 * broker, so call it before any client is served. */
json_t *store_list(struct sandboxes *sandboxes, const struct tenant *tenant, struct error *error);

/* Has a save removed. The outcome, which is borrowed until the next tick, gets "done" in the end,
 * and a "refusal" too if the save is still there. */
json_t *store_remove(struct sandboxes *sandboxes, struct tenant *tenant, const char *save);

/* When a save that is made now will have expired, in seconds since 1970. */
uint64_t store_expiry(const struct sandbox *sandbox);

/* Turns milliseconds since 1970 into a time of now_ms(). */
int64_t store_time(uint64_t calendar_ms);

/* Returns when to call it again. */
int64_t store_tick(struct sandboxes *sandboxes);
