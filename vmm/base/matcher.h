/* Finds tokens in a stream: plain, in hex or in base64. Only letters and digits count, in either
 * case, so lines that are wrapped, the labels of a host name and URL-safe base64 hide nothing. */
#pragma once

#include "base/buffer.h"

#define MATCHER_MAX_TOKENS 8
#define TOKEN_SIZE 24 /* letters and digits; a multiple of three */
#define TOKEN_FORMS 5

/* A zeroed one finds nothing, at no cost. */
struct matcher {
    size_t count;
    char forms[MATCHER_MAX_TOKENS][TOKEN_FORMS][2 * TOKEN_SIZE + 1];
};

/* Where the search of one stream stands. It begins zeroed. */
struct match_state {
    char tail[2 * TOKEN_SIZE];
    size_t size;
};

/* The token has TOKEN_SIZE bytes, and there is room for it. */
void matcher_add(struct matcher *matcher, const char *token);

/* Takes the next piece. Returns a bit for each token, by its order, that is seen. */
uint32_t matcher_find(const struct matcher *matcher, struct match_state *match_state,
                      const char *data, size_t size);
