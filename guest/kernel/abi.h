/* SPDX-License-Identifier: (GPL-2.0 WITH Linux-syscall-note) OR Apache-2.0 */
/* What the kernel's witness and the agent say to each other through /proc/witness.
 *
 * One write gives the places, and starts the witness. Each read returns whole records, never
 * waits, and needs room for WITNESS_QUEUE_SIZE bytes. */
#pragma once

#include <linux/types.h>

#define WITNESS_QUEUE_SIZE 32768
#define WITNESS_MAX_PLACES 48
#define WITNESS_MAX_PATH 512    /* with its terminator */
#define WITNESS_MAX_DETAIL 1024 /* without one */

enum witness_kind {
    WITNESS_READ,
    WITNESS_WRITE, /* opening to write, making, removing or renaming; truncate, chmod, chown */
    WITNESS_LIST,
    WITNESS_PROBE, /* any other lookup: stat, access, readlink, chdir */
    WITNESS_EXEC,
    WITNESS_REFUSAL,
    WITNESS_TALLY,
};

/* What becomes of an access: it adds to one of the counters, or it gets a record. */
enum witness_treatment {
    WITNESS_COUNT_TASK,
    WITNESS_COUNT_IMAGE,
    WITNESS_COUNT_LISTING,
    WITNESS_COUNTERS,
    WITNESS_RECORD = WITNESS_COUNTERS,
};

/* The first place whose prefix a path has decides. "/usr/" is also a prefix of "/usr". */
struct witness_place {
    char prefix[28];
    __u8 treatments[WITNESS_PROBE + 1]; /* by kind */
};

/* A path follows, and then the detail: the name that an access asked for, a program's
 * arguments with their terminators, or a tally's counters as __u64. Nothing is aligned. */
struct witness_record {
    __u64 cgroup;
    __u32 pid;
    __u32 number; /* the errno of an access, or 0; a refused system call */
    __u16 path_size, detail_size;
    __u8 kind;
    __u8 place; /* WITNESS_MAX_PLACES if it is in none */
    __u8 cut;   /* the detail is not whole */
    __u8 unused;
};
