/* Finds one form of a secret in a text, with any of its bytes percent-encoded or JSON-escaped.
 *
 * The task may choose the text, and can time the search. So the branches taken and the memory
 * touched depend only on the text, on the pattern's length, and on where whole matches are.
 * memmem() would not do: it runs longer when more of a guess is right. */
#pragma once

#include "base/util.h"

struct pattern {
    size_t length, words; /* `words` is the size of a set of positions, which run to `length` */
    bool is_base64;
    uint64_t *table; /* for each value of each half of a byte, the positions that accept it */
};

/* A pattern for `length` bytes, none of them a control character. A space also matches +. */
void pattern_open(struct pattern *pattern, const char *bytes, size_t length);

/* A pattern for base64 digits, in the standard or the URL-safe alphabet. A ? is any digit. */
void pattern_open_base64(struct pattern *pattern, const char *digits, size_t length);

void pattern_close(struct pattern *pattern);

/* Whether no match of any pattern can hold this byte. */
static inline bool pattern_never_spans(char byte)
{
    return (uint8_t)byte < ' ';
}

/* The most bytes of text that one match can cover. */
size_t pattern_span(const struct pattern *pattern);

/* Calls `found` for each place where a match ends, with the earliest start of such a match. */
void pattern_search(const struct pattern *pattern, const char *text, size_t size,
                    void (*found)(void *owner, const char *start, const char *end), void *owner);
