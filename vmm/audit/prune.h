/* Removes old records, and enters each removal in the ledger. It works on a full disk, and whenever
 * it is killed, what is left still verifies. */
#pragma once

#include "base/file/home.h"

struct pruning {
    int64_t before;     /* records that began before this time are removed */
    uint64_t max_bytes; /* and then the oldest, until the rest take no more than this */
    bool dry_run;
    void (*on_pruned)(const char *id, const char *reason, uint64_t bytes);

    uint64_t records, bytes; /* the totals of what was removed */
};

/* Never removes a record that is still being written. */
bool prune_records(const struct home *home, struct pruning *pruning, struct error *error);
