/* A restored guest would exit for each page that it first touches, about a thousand times before
 * its task begins. A profiling run records which pages those are, and each restore maps them
 * ahead. */
#pragma once

#include "monitor/memory.h"

/* Pages that follow each other in the guest's address space. */
struct page_run {
    uint64_t address;
    uint32_t pages;
    uint32_t written;
};

#define PREFAULT_MAX_RUNS (HUGE_PAGE / sizeof(struct page_run))

/* Writes to `fd`, at `offset`, the runs of pages that this process has mapped since the restore.
 * `pagemap` is its /proc/self/pagemap. */
bool prefault_record(int fd, uint64_t offset, uint32_t *count, const struct memory *memory,
                     int pagemap, struct error *error);

/* Copies the pages that were written. Where KVM can (Linux 6.11), maps all pages into the guest
 * through the vCPU `cpu`, whose state must be restored; elsewhere, into this process. Fails with
 * ERROR_SNAPSHOT if the runs are not the guest's. */
bool prefault_apply(int fd, uint64_t offset, uint32_t count, const struct memory *memory, int cpu,
                    struct error *error);
