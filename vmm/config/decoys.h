/* The random tokens of one sandbox's decoys. proto/decoys.h says where each is planted. */
#pragma once

#include "base/json.h"
#include "proto/decoys.h"

struct decoys {
    struct frame_plant plant;
    struct matcher matcher;
};

/* Makes new tokens. Appends to `variables` a "NAME=VALUE" (a char *) for each decoy that is a
 * variable. */
void decoys_make(struct decoys *decoys, struct buffer *variables);

/* Returns an array of the tokens, for the gateway. */
json_t *decoys_list(const struct decoys *decoys);
