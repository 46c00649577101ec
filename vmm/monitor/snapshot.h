/* A stopped machine as a file. It is a cache, valid for one build on one kind of host, so
 * it holds structures as they are in memory. A save holds them too: see save.h before a change.
 *
 *   0                  snapshot_header, then one arch_cpu_state for each vCPU
 *   SNAPSHOT_USED      the pages that the profiling run used, as page_runs
 *   SNAPSHOT_BLOCKS    those 2 MiB blocks of RAM that are not all zeros, in order */
#pragma once

#include "monitor/arch.h"
#include "monitor/vsock.h"

#define SNAPSHOT_MAGIC UINT64_C(0x3170616e7362766d) /* "mvbsnap1" */
#define SNAPSHOT_USED HUGE_PAGE
#define SNAPSHOT_BLOCKS (2 * HUGE_PAGE)
#define SNAPSHOT_MAX_BLOCKS                                                                        \
    ((MONITOR_MAX_MEMORY + (MONITOR_MAX_IMAGE + MONITOR_MAX_DISK) / 64) / HUGE_PAGE)

struct snapshot_header {
    uint64_t magic;
    uint64_t file_size;
    uint64_t ram_size, image_size;
    uint32_t cpus;
    uint32_t used_runs;
    struct vsock_state vsock;
    struct arch_state arch;
    struct arch_irqchip irqchip;
    uint8_t has_block[SNAPSHOT_MAX_BLOCKS / 8];
};

struct snapshot {
    struct snapshot_header header;
    struct arch_cpu_state cpus[];
};

size_t snapshot_state_size(unsigned cpus);

/* Returns a snapshot of this machine with no state and no blocks, which the caller frees. */
struct snapshot *snapshot_new(const struct memory *memory, unsigned cpus);

/* Reads the state into `snapshot` and maps the saved blocks over `memory`, copy-on-write.
 * Fails with ERROR_SNAPSHOT unless the file is whole, and of a machine like this one. */
bool snapshot_load(struct snapshot *snapshot, int fd, const struct memory *memory, unsigned cpus,
                   struct error *error);

/* Its second half, for a header that comes from a save. With no blocks, `fd` is not used. */
bool snapshot_map(const struct snapshot_header *header, int fd, const struct memory *memory,
                  unsigned cpus, struct error *error);

/* Writes RAM into a file of zeros, as long as monitor_snapshot_bound(); then `snapshot`, whose
 * device and processor state the caller has filled in. `pagemap` is /proc/self/pagemap. */
bool snapshot_save(struct snapshot *snapshot, int fd, const struct memory *memory, int pagemap,
                   struct error *error);

/* Writes only `snapshot`, into a file that already holds the RAM. */
bool snapshot_save_state(const struct snapshot *snapshot, int fd, struct error *error);
