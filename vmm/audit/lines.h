/* Reads a file of events, one a line. The file may still be growing, and anyone may have changed
 * it, so no field can be relied on to exist or to have its proper type. */
#pragma once

#include "base/buffer.h"
#include "base/json.h"

#define LINES_MAX_SIZE (64 * MIB)

/* Set `fd`, which is borrowed, and zero the rest. To begin at a later line, also set `offset`. */
struct lines {
    int fd;
    uint64_t offset;    /* of the line after the current one */
    const char *filter; /* if set, lines that lack this text are not parsed, and have no event */
    struct buffer ahead;
    int failure; /* the errno of a read that failed, or EMSGSIZE */

    /* The current line, until the next call. */
    uint64_t number;  /* the first that was read is 1 */
    const char *text; /* without its newline */
    size_t size;
    json_t *event; /* NULL unless the line is a JSON object */
};

/* False when there is no further whole line. */
bool lines_next(struct lines *lines);

/* Goes to the last whole line, and leaves `number` unknown. A line of more than 2 KiB may fail with
 * EMSGSIZE. */
bool lines_last(struct lines *lines);

/* Once lines_next() is false: whether the file ends in the middle of a line. */
static inline bool lines_are_torn(const struct lines *lines)
{
    return lines->ahead.size > 0;
}

void lines_free(struct lines *lines);
#define autolines __attribute__((cleanup(lines_free)))

/* Reads a file of short lines from the end to the start. Set `fd`, which is borrowed, and `start`
 * to the offset at which to begin, and zero the rest. */
struct reverse_lines {
    int fd;
    uint64_t start; /* the offset of `window` in the file */
    int failure;    /* the errno of a read that failed */

    /* The current line, without its newline, until the next call. */
    const char *text;
    size_t size;

    size_t unread; /* the bytes of `window` that precede the current line */
    char window[16 * KIB];
};

/* Goes to the previous whole line; false if there is none. A line that is longer than the window
 * is skipped. */
bool reverse_lines_next(struct reverse_lines *lines);
