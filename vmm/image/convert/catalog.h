/* The container images that a source holds, and which of them the user means. */
#pragma once

#include "base/error.h"
#include "base/json.h"

struct catalog {
    /* Those for this host: [{"names": [...], "config": PART, "layers": [PART]}], where a PART
     * is {"path", "digest"}. */
    json_t *candidates;
    json_t *platforms; /* its keys are the platforms of the other images */
    json_t *absent;    /* its keys are the paths of missing manifests and configurations */
};

/* Returns the candidate that `ref` names, or without `ref` the only one; NULL with an error.
 * Candidates with the same names are variants of one image, and the first is taken. */
json_t *catalog_choose(const struct catalog *catalog, const char *ref, struct error *error);
