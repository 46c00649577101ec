/* A callback that observes the bytes of a stream as they pass. A zeroed tap sees nothing. */
#pragma once

#include "base/util.h"

struct tap {
    void (*see)(void *owner, const char *data, size_t size);
    void *owner;
};

static inline void tap_show(const struct tap *tap, const char *data, size_t size)
{
    if (tap && tap->see && size > 0)
        tap->see(tap->owner, data, size);
}
