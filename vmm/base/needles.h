/* Finds tokens in a stream: plain, in hex or in base64. Only letters and digits count, in either
 * case, so lines that are wrapped, the labels of a host name and URL-safe base64 hide nothing. */
#pragma once

#include "base/buffer.h"

#define NEEDLES_MAX 8
#define NEEDLE_SIZE 24 /* letters and digits; a multiple of three */
#define NEEDLE_FORMS 5

/* A zeroed one finds nothing, at no cost. */
struct needles {
    size_t count;
    char forms[NEEDLES_MAX][NEEDLE_FORMS][2 * NEEDLE_SIZE + 1];
};

/* Where the search of one stream stands. It begins zeroed. */
struct haystack {
    char tail[2 * NEEDLE_SIZE];
    size_t size;
};

/* The token has NEEDLE_SIZE bytes, and there is room for it. */
void needles_add(struct needles *needles, const char *token);

/* Takes the next piece. Returns a bit for each token, by its order, that is seen. */
uint32_t needles_find(const struct needles *needles, struct haystack *haystack, const char *data,
                      size_t size);
