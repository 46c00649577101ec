/* The options that decide what VM a sandbox gets. */
#pragma once

#include "base/util.h"

#define DEFAULT_PIDS 256
#define DEFAULT_HOST_DISK (4 * GIB)
#define MAX_DISK (64 * GIB)
#define MAX_SANDBOX_NAME 63
#define MAX_TENANT 64 /* characters of a name */

enum accel {
    ACCEL_KVM,
    ACCEL_EMULATED,
    ACCEL_AUTO,
};

enum disk_backing {
    BACKING_MEMORY,
    BACKING_HOST,
};

struct settings {
    const char *image;
    const char *kernel; /* NULL for mvbox's own */
    const char *owner;  /* or NULL: it shares host pages only with sandboxes of this owner */
    uint64_t cpus, memory, disk, pids;
    uint64_t start_timeout_ms; /* also how long a copy of files may stall */
    enum accel accel;
    enum disk_backing disk_backing;
    bool cold, private, strict, debug, pausable;
};

static inline uint64_t default_disk(uint64_t memory)
{
    return memory / 2;
}
