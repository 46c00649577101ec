/* Reduces what a program writes for a terminal to the text that would stay on it. Escape sequences
 * and control characters go, and of the frames that carriage returns draw, only the last stays. */
#pragma once

#include "mcp/excerpt.h"

enum escape_state {
    ESCAPE_NONE,
    ESCAPE_BEGUN,
    ESCAPE_SEQUENCE, /* after ESC [ */
    ESCAPE_STRING,   /* after ESC ] and the like */
};

/* One stream's state. A zeroed one is ready. */
struct plain_text {
    struct buffer line; /* which has not ended, and may yet be drawn over */
    enum escape_state escape;
    bool has_returned; /* the next character starts a new frame */
};

/* Adds each line to `out` once it has ended. */
void plain_text_add(struct plain_text *text, const char *data, size_t size, struct excerpt *out);

/* Adds the unfinished line to `out`, and frees the state. */
void plain_text_end(struct plain_text *text, struct excerpt *out);
