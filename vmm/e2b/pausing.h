/* The server's side of saves. A paused sandbox stays in the list, with no broker, and counts
 * against no limit on sandboxes or memory. What the server knows of it is also in its save, as a
 * note, from which the next server takes it up. Only brokers open saves. */
#pragma once

#include "e2b/sandboxes.h"

/* Lists each tenant's saves. It waits for that, so call it before any client is served. */
void pausing_take_up(struct sandboxes *sandboxes);

/* Each of these leaves the phase as it was, and sets the sandbox's `refusal`, if it cannot begin.
 * The same holds for a failure later on. The resumed sandbox ends after its `lifetime_ms`. */
void pausing_pause(struct sandbox *sandbox);
void pausing_resume(struct sandboxes *sandboxes, struct sandbox *sandbox);

/* The note for a save of the sandbox. */
json_t *pausing_note(const struct sandbox *sandbox);

/* When a save that is made now will have expired, in seconds since 1970. */
json_int_t pausing_expiry(const struct sandbox *sandbox);

/* Has a broker remove a save. Forget the paused sandbox or the snapshot separately. */
void pausing_remove(struct sandboxes *sandboxes, struct tenant *tenant, const char *save);
bool pausing_is_removing(const struct sandboxes *sandboxes, const char *save);

/* Ends a paused sandbox. */
void pausing_discard(struct sandboxes *sandboxes, struct sandbox *sandbox);

/* For sandboxes.c. The second returns when to call it again. */
void pausing_supervise(struct sandboxes *sandboxes, struct sandbox *sandbox);
int64_t pausing_tick(struct sandboxes *sandboxes);
