#include "tests/unit/support/pattern.h"

#include <string.h>

#define PERIOD 65521 /* a prime, so no size of a packet or a window is a multiple */

const char *pattern_at(uint64_t position)
{
    static char bytes[PERIOD + PATTERN_MAX_SIZE];
    static bool filled;
    for (uint32_t i = 0; !filled && i < sizeof bytes; i++)
        bytes[i] = (char)(i % PERIOD * 2654435761U >> 24);
    filled = true;
    return bytes + position % PERIOD;
}

bool pattern_follows(uint64_t *position, const void *data, size_t size)
{
    const char *expected = pattern_at(*position);
    *position += size;
    return memcmp(data, expected, size) == 0;
}
