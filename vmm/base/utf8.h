/* Cutting UTF-8 between characters. */
#pragma once

#include "base/util.h"

static inline bool utf8_continues(char byte)
{
    return ((uint8_t)byte & 0xc0) == 0x80;
}

/* The size of `data` without a last character that lacks some of its bytes. */
static inline size_t utf8_whole(const char *data, size_t size)
{
    for (size_t back = 1; back <= MIN(size, 3); back++) {
        uint8_t lead = (uint8_t)data[size - back];
        if (!utf8_continues((char)lead))
            return back < (lead >= 0xf0   ? 4U
                           : lead >= 0xe0 ? 3U
                           : lead >= 0xc0 ? 2U
                                          : 1U)
                       ? size - back
                       : size;
    }
    return size;
}
