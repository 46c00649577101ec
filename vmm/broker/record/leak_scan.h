/* A sandbox's decoys, and the events for what is seen in all that leaves it: decoys, and URLs
 * that a browser would load. */
#pragma once

#include "config/decoys.h"
#include "proto/worker.h"

struct sandbox;

/* Set `sandbox`, and zero the rest. */
struct leak_scan {
    struct sandbox *sandbox;
    uint32_t urls, decoys; /* how many events there have been */
};

/* Has the guest write the decoys' files, if the sandbox has any. */
bool leak_scan_plant(struct leak_scan *leak_scan, struct error *error);

/* Takes a MESSAGE_LEAK. */
void leak_scan_hear(struct leak_scan *leak_scan, const struct packet *packet);

/* Searches the next piece of a stream, which `where` names for a reader. */
void leak_scan_search(struct leak_scan *leak_scan, struct match_state *match_state,
                      const char *where, const char *data, size_t size);
