/* A paused machine, as what differs from the snapshot that it was restored from. A guest that has
 * taken its monitor over chooses every byte of one, so nothing in it is trusted.
 *
 *   0                    save_header
 *   then                 a struct snapshot: the state at the pause, and the base's blocks
 *   then                 save_runs, in rising order
 *   at a SAVE_ALIGNMENT  the memory of those runs
 *
 * A save is a user's data, and later releases must load it. A change to any of these structures
 * needs a new SAVE_VERSION, and code that still reads the old one. */
#pragma once

#include "monitor/snapshot.h"

#define SAVE_MAGIC UINT64_C(0x316576617362766d) /* "mvbsave1" */
#define SAVE_VERSION 1
#define SAVE_ALIGNMENT (64 * KIB) /* the largest page of any host */
/* Each run is one mapping, and a resume takes longer with each. */
#define SAVE_MAX_RUNS 1024

struct save_header {
    uint64_t magic;
    uint32_t version, architecture; /* an ELF machine */
    uint32_t state_size, run_count;
};

/* In bytes of RAM, and in whole pages of the host's. */
struct save_run {
    uint64_t offset, size;
};

struct save {
    uint8_t *changed; /* a bit for each page of RAM that may differ from the snapshot */
    uint32_t run_count;
    struct save_run runs[SAVE_MAX_RUNS];
};

/* Returns one with no changes. It lasts as long as the process. */
struct save *save_new(const struct memory *memory);

/* Reads the state into `snapshot`, and maps the blocks of the snapshot `base` and then the runs
 * over `memory`, copy-on-write. Fails with ERROR_SNAPSHOT unless both are whole, and of such a
 * machine. */
bool save_load(struct save *save, struct snapshot *snapshot, int fd, int base,
               const struct memory *memory, unsigned cpus, struct error *error);

/* Finds the runs of a stopped machine, and gives the size of its save. `pagemap` is
 * /proc/self/pagemap. */
bool save_survey(struct save *save, const struct snapshot *snapshot, const struct memory *memory,
                 int pagemap, uint64_t *size, struct error *error);

/* Writes that many bytes to a stream. False with errno. */
bool save_write(const struct save *save, const struct snapshot *snapshot,
                const struct memory *memory, int stream);
