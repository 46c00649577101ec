/* The beginning and the end of a text of any length, in bounded memory. */
#pragma once

#include "base/buffer.h"

/* Set `limit`, and zero the rest. */
struct excerpt {
    size_t limit;
    uint64_t size; /* of the whole */
    struct buffer head, tail;
};

void excerpt_add(struct excerpt *excerpt, const char *data, size_t size);

/* Appends at most `budget` bytes of it, which is no more than its limit, and a line in place of
 * what is left out. It cuts between characters. True if it was cut. */
bool excerpt_write(const struct excerpt *excerpt, size_t budget, struct buffer *out);

void excerpt_free(struct excerpt *excerpt);
