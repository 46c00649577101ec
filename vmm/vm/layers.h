/* The names, purposes and remedies of the layers of protection that a host may lack. */
#pragma once

#include "base/confine/privilege.h"

struct layer_description {
    enum layer layer;
    const char *name; /* appears in the result object, and so never changes */
    const char *purpose, *remedy;
};

#define LAYER_COUNT 6
extern const struct layer_description layers[LAYER_COUNT];

/* Fails with ERROR_STRICT if any layer is missing. The message names those layers. */
bool layers_require_all(uint32_t missing, struct error *error);
