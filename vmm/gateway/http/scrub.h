/* Overwrites secrets in a stream of bytes from a server, wherever its pieces begin and end.
 * The length stays the same, so whatever the server said about it stays true. */
#pragma once

#include "base/buffer.h"

/* A zeroed scrubber passes everything. */
struct scrubber {
    struct buffer needles; /* terminated strings, one after another */
    struct buffer held;    /* the end of the input, which a needle begins with */
    size_t held_masked;    /* how many of those bytes belong to a needle that was found */
};

/* Looks for `text` from now on. */
void scrub_add(struct scrubber *scrubber, const char *text, size_t size);

/* The same, and for what base64 makes of `value` at any offset in a longer text. */
void scrub_add_encoded(struct scrubber *scrubber, const char *value);

/* Appends to `out` as much as is known to be safe, which is all of it if this is the `last`. */
void scrub_pass(struct scrubber *scrubber, const struct buffer *piece, bool last,
                struct buffer *out);

void scrub_free(struct scrubber *scrubber);
