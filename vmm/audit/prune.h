/* Removes old records, each after a line in the ledger that says so. */
#pragma once

#include "base/file/home.h"

struct pruning {
    int64_t before;     /* records that began before this moment go */
    uint64_t max_bytes; /* and then the oldest, until the rest take no more than this */
    bool dry_run;
    /* Hears of each record that goes. */
    void (*tell)(const char *id, const char *reason, uint64_t bytes);

    uint64_t records, bytes; /* what went */
};

/* Leaves alone what is still being written. */
bool prune_records(const struct home *home, struct pruning *pruning, struct error *error);
