/* Snapshots and forks of a running sandbox, while they are being made. Each is completed even if
 * its client leaves, since the server would otherwise lose track of a save that takes up quota.
 *
 * Both functions return an outcome, which is borrowed until the next tick. In the end it has
 * "done", and either a "refusal" or what is named below. */
#pragma once

#include "e2b/sandboxes.h"

#define MAX_FORKS 100

/* The outcome gets the "snapshot". */
json_t *copies_snapshot(struct sandboxes *sandboxes, struct sandbox *sandbox, const char *name);

/* The outcome gets "forks", an array in which each has an "id" or a "refusal". */
json_t *copies_fork(struct sandboxes *sandboxes, struct sandbox *sandbox, size_t count,
                    uint64_t lifetime_ms);

/* Returns when to call it again. */
int64_t copies_tick(struct sandboxes *sandboxes);
