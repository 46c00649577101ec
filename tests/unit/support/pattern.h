/* An endless stream of bytes, in which one that is lost, repeated or moved shows. */
#pragma once

#include "base/util.h"

#define PATTERN_MAX_SIZE MIB

/* Up to PATTERN_MAX_SIZE bytes of the stream, from `position` on. */
const char *pattern_at(uint64_t position);

/* Whether `data` is what comes at *position, which it advances. */
bool pattern_follows(uint64_t *position, const void *data, size_t size);
