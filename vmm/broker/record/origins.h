/* Finds where the host or path of a finding, its "subject", stands in what the task was given. The
 * search is mvbox-origin's (proto/origin.h), and its results are "origin" events.
 *
 * An excerpt is hostile text and may be private, and so may a column's heading or the name of an
 * archive's member. Findings go to models, so a finding's own "origin" has only the input and the
 * line. Events go to a server's clients, so the record has each excerpt as a file beside them. */
#pragma once

#include "base/json.h"

struct sandbox;

/* A zeroed one has searched for nothing. */
struct origins {
    json_t *found; /* by subject: the fields of its latest event, with the excerpt; or NULL */
    unsigned searches;
    int64_t spent_ms;
};

/* Gives each of the findings that has a subject an "origin", unless it has one. If that is null,
 * "origin_note" says why. It waits for the search, and does nothing if there is no such finding. */
void origins_search(struct sandbox *sandbox, json_t *findings);

/* All that is known of the origin of a finding, as a borrowed object; or NULL. */
json_t *origins_find(const struct origins *origins, const json_t *finding);

/* A new array of the findings with their whole origins, for the result object. */
json_t *origins_reveal(const struct origins *origins, const json_t *findings);

/* These carry it across a save. A fork's record gets the events of its parent's origins. */
json_t *origins_save(const struct origins *origins);
void origins_load(struct sandbox *sandbox, const json_t *saved, bool forks);

void origins_free(struct origins *origins);
