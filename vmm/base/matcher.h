/* Finds tokens in a stream: plain, in hex or in base64. Only letters and digits count, in either
 * case, so lines that are wrapped, the labels of a host name and URL-safe base64 hide nothing. */
#pragma once

#include "base/buffer.h"

#define MATCHER_MAX_TOKENS 8
#define TOKEN_SIZE 24 /* letters and digits; a multiple of three */
#define TOKEN_FORMS 5

/* A zeroed matcher finds nothing, at no cost. */
struct matcher {
    size_t count;
    char forms[MATCHER_MAX_TOKENS][TOKEN_FORMS][2 * TOKEN_SIZE + 1];
};

/* The state of the search in one stream. It begins zeroed. */
struct match_state {
    char tail[2 * TOKEN_SIZE];
    size_t size;
};

/* The token must have TOKEN_SIZE bytes, and the matcher must not be full. */
void matcher_add(struct matcher *matcher, const char *token);

/* Takes the next piece. In the result, bit n is set if the nth token was seen. */
uint32_t matcher_find(const struct matcher *matcher, struct match_state *match_state,
                      const char *data, size_t size);
