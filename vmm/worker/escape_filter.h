/* Filters what a guest writes to a terminal. It passes UTF-8 text, and those controls and escape
 * sequences of ECMA-48 and xterm that only draw, or that choose how keys and the mouse are
 * reported. All else is dropped, since a terminal may answer a sequence with input of its own, or
 * act on the host. A sequence is held until it is whole, so the output never has a part of one. */
#pragma once

#include "base/buffer.h"

#define MAX_SEQUENCE 128

enum escape_state {
    IN_TEXT,
    IN_CHARACTER, /* of several bytes */
    IN_ESCAPE,
    IN_CONTROL_SEQUENCE,
    IN_STRING, /* OSC, DCS and the like, of which none is passed */
};

/* A zeroed filter is at the start of a stream. */
struct escape_filter {
    enum escape_state state;
    char held[MAX_SEQUENCE + 1]; /* terminated */
    size_t size;                 /* MAX_SEQUENCE if the sequence is too long to be passed */
};

/* Appends to `out` what may pass. A character that is not valid UTF-8 becomes a question mark. */
void escape_filter_pass(struct escape_filter *filter, const char *data, size_t size,
                        struct buffer *out);
