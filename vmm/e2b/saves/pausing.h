/* Pauses and resumes a server's sandboxes. A paused sandbox stays in the list, with no broker, and
 * counts against no limit on sandboxes or memory. What the server knows of it is also in its save,
 * as a note, from which the next server takes it up. */
#pragma once

#include "e2b/sandboxes.h"

/* Takes up each tenant's paused sandboxes and snapshots. Call it before any client is served. */
void pausing_take_up(struct sandboxes *sandboxes);

/* Each of these leaves the phase as it was, and sets the sandbox's `refusal`, if it cannot begin.
 * The same holds for a failure later on. */
void pausing_pause(struct sandbox *sandbox, bool insists);
void pausing_resume(struct sandboxes *sandboxes, struct sandbox *sandbox, uint64_t lifetime_ms);

/* Resumes a sandbox though no client has asked for that, and so has given no lifetime. */
void pausing_wake(struct sandboxes *sandboxes, struct sandbox *sandbox);

/* Ends a paused sandbox. Returns the outcome, as store_remove() does. */
json_t *pausing_discard(struct sandboxes *sandboxes, struct sandbox *sandbox);

/* For sandboxes.c. The second returns when to call it again. */
void pausing_supervise(struct sandboxes *sandboxes, struct sandbox *sandbox);
int64_t pausing_tick(struct sandboxes *sandboxes);
