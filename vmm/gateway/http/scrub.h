/* Masks secrets in a server's reply, wherever the reply's pieces begin and end. The length stays
 * the same, so a Content-Length stays true.
 *
 * The task may be able to make the server echo a guess at a secret. Which bytes are held back, and
 * until when, must therefore not depend on how much of a guess is right. It depends only on where
 * the reply's lines end and on the length of the longest pattern. */
#pragma once

#include "base/buffer.h"
#include "gateway/http/pattern.h"

/* A zeroed scrubber passes everything at once. */
struct scrubber {
    struct pattern *patterns;
    size_t pattern_count;
    size_t span;        /* the most bytes that one match can cover */
    struct buffer held; /* the end of the input, not yet passed on */
    size_t held_masked; /* how many bytes at the start of `held` end a match already found */
};

/* Masks `text` from now on, however it is escaped. It must hold no control character. */
void scrub_add(struct scrubber *scrubber, const char *text);

/* The same, and also what base64 makes of `value` at any offset in a longer text. */
void scrub_add_secret(struct scrubber *scrubber, const char *value);

/* Takes the next piece, and appends to `out` all complete lines, or everything if this is the
 * `last`. Of an unfinished line, less than two spans are held back. */
void scrub_pass(struct scrubber *scrubber, const struct buffer *piece, bool last,
                struct buffer *out);

/* Leaves it zeroed. */
void scrub_free(struct scrubber *scrubber);
