/* A sandbox's findings, and their division among its jobs. */
#pragma once

#include "base/json.h"

struct sandbox;

struct findings {
    json_t *settled; /* those of the jobs that have ended, or NULL; the judge holds the rest */
};

/* Judges all that has been reported, and renews the budgets of events. Each finding since the last
 * call goes to every job that is running, since any of them may be its cause. */
void findings_settle(struct sandbox *sandbox);

/* Makes the last findings of a sandbox whose VM has ended, and searches for their origins. */
void findings_conclude(struct sandbox *sandbox);

/* A new array of all so far; NULL for a sandbox that has no judge. */
json_t *findings_list(const struct sandbox *sandbox);

void findings_free(struct findings *findings);
