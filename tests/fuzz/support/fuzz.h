/* What the fuzz targets share. A target defines fuzz_one() and fuzz_seeds(), and names the files
 * that it is about on a line "Covers:" of its first comment. Run as "TARGET --seeds FOLDER", it
 * writes its seeds there. */
#pragma once

#include <string.h>

#include "base/buffer.h"
#include "tests/unit/support/require.h"

struct input {
    const uint8_t *data;
    size_t size;
};

void fuzz_one(struct input input);
void fuzz_seeds(void);

/* Writes a seed, and empties the buffer for the next. */
void fuzz_save(struct buffer *seed);

/* Takes the next `size` bytes, or as many as are left. */
struct input input_take(struct input *input, size_t size);

/* The same, into `out`, with zeros for those that are missing. */
void input_copy(struct input *input, void *out, size_t size);
