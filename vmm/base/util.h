/* Small things that every file needs: sizes, arithmetic, and cleanup at the end of a scope. */
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#define KIB (UINT64_C(1) << 10)
#define MIB (UINT64_C(1) << 20)
#define GIB (UINT64_C(1) << 30)

/* The guest's pages. The host's may be larger. */
#define PAGE (4 * KIB)
#define HUGE_PAGE (2 * MIB)

#define BIT(n) (UINT32_C(1) << (n))
#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF(string, first) __attribute__((format(printf, string, first)))

/* `unit` is a power of two. */
static inline uint64_t align_up(uint64_t value, uint64_t unit)
{
    return (value + unit - 1) & ~(unit - 1);
}

/* Whether [offset, offset + length) lies within [0, size). Cannot overflow. */
static inline bool range_within(uint64_t offset, uint64_t length, uint64_t size)
{
    return offset <= size && length <= size - offset;
}

/* Closes *fd if it is open, and marks it closed. Keeps errno. */
static inline void close_fd(int *fd)
{
    int saved = errno;
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = saved;
}

/* Moves a descriptor out of the variable that would have closed it. */
static inline int take_fd(int *fd)
{
    int taken = *fd;
    *fd = -1;
    return taken;
}

static inline void free_pointer(void *pointer)
{
    free(*(void **)pointer);
}

#define autoclose __attribute__((cleanup(close_fd)))
#define autofree __attribute__((cleanup(free_pointer)))

/* Aborts if an allocation has failed, which ends the process's sandbox too. Use it only for
 * allocations whose size is bounded. */
#ifdef __clang_analyzer__
/* The analyzer does not know autofree, and would take each use of it for a leak. */
__attribute__((returns_nonnull)) void *must(void *allocated);
#else
static inline __attribute__((returns_nonnull)) void *must(void *allocated)
{
    if (!allocated)
        abort();
    return allocated;
}
#endif
