/* Files that are mostly zeros. Each function returns false with errno set. */
#pragma once

#include "base/util.h"

/* Shows `visit` each run of pages that are not all zeros, in the first `size` bytes and in order.
 * It makes no difference which pages of zeros are holes. */
bool sparse_walk(int fd, uint64_t size,
                 bool (*visit)(void *owner, uint64_t offset, const char *data, size_t size),
                 void *owner);

/* Copies a file over one that is all zeros, and lengthens that if need be. Fails with EMSGSIZE
 * rather than write more than `room` bytes. */
bool sparse_copy_within(int from, int to, uint64_t room);

static inline bool sparse_copy(int from, int to)
{
    return sparse_copy_within(from, to, UINT64_MAX);
}
