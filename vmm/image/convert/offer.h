/* The container images that a source holds, and which of them the user means. */
#pragma once

#include "base/error.h"
#include "base/json.h"

struct offer {
    /* Those for linux/amd64: [{"names": [...], "config": PART, "layers": [PART]}], where a PART
     * is {"path", "digest"}. */
    json_t *candidates;
    json_t *platforms; /* of the others, as keys */
    json_t *absent;    /* the paths of manifests and configurations that it lacks, as keys */
};

/* The candidate that `ref` names, or without `ref` the only one; NULL with an error. Candidates
 * with the same names are variants of one, and the first is taken. */
json_t *offer_choose(const struct offer *offer, const char *ref, struct error *error);
