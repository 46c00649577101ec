/* The layers of protection that a host may lack, for people and for the result object. */
#pragma once

#include "base/confine/privilege.h"

struct layer_description {
    enum layer layer;
    const char *name; /* stable */
    const char *purpose, *remedy;
};

#define LAYER_COUNT 6
extern const struct layer_description layers[LAYER_COUNT];

/* Fails with ERROR_STRICT, and names them, if any layer is missing. */
bool layers_require_all(uint32_t missing, struct error *error);
