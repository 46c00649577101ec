#include "vm/x86/tsc.h"

#include <time.h>
#include <x86intrin.h>

struct instant {
    uint64_t tsc;
    int64_t nanoseconds;
};

/* Reads both clocks several times, and keeps the reading that was least interrupted. */
static struct instant read_clocks(void)
{
    struct instant best = {0};
    uint64_t narrowest = UINT64_MAX;
    for (int i = 0; i < 8; i++) {
        struct timespec now;
        uint64_t before = __rdtsc();
        clock_gettime(CLOCK_MONOTONIC_RAW, &now);
        uint64_t width = __rdtsc() - before;
        if (width < narrowest) {
            narrowest = width;
            best = (struct instant){before + width / 2, now.tv_sec * 1000000000 + now.tv_nsec};
        }
    }
    return best;
}

uint64_t tsc_khz(void)
{
    struct instant start = read_clocks();
    usleep(10000);
    struct instant end = read_clocks();
    return (uint64_t)((double)(end.tsc - start.tsc) * 1e6 /
                      (double)(end.nanoseconds - start.nanoseconds));
}
