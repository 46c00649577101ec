/* Reads the escapes of URLs and of JSON strings. */
#pragma once

#include "base/util.h"

#define ESCAPE_MAX_SIZE 12 /* a surrogate pair, such as \ud83d\ude00 */
#define ESCAPE_MAX_RATIO 6 /* bytes of escape for each byte that it stands for, as in \u0041 */

struct escape {
    size_t size; /* of the escape itself */
    uint8_t bytes[4];
    size_t count; /* of the bytes that it stands for */
};

/* Returns the byte that `text` begins with as %XX, or -1. */
int escape_read_percent(const char *text, size_t size);

/* Stores each meaning of the escape that `text` begins with, and returns their number. \u0080 to
 * \u00ff have two: many servers read a header as Latin-1, and so write each of its bytes that
 * way. The escapes of control characters, such as \n, are not read. */
size_t escape_read(const char *text, size_t size, struct escape meanings[2]);
