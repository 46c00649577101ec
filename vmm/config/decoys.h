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

/* Takes the tokens of an array from decoys_list() in place of its own. */
void decoys_adopt(struct decoys *decoys, const json_t *list);

/* Returns an array of the tokens, for the gateway. */
json_t *decoys_list(const struct decoys *decoys);
