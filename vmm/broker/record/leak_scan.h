/* Raises the events for what is seen in all that leaves a sandbox: its decoys, and URLs that a
 * browser would load. */
#pragma once

#include "config/decoys.h"
#include "proto/worker.h"

struct sandbox;

/* How many events there have been since a job last ended. Zero it for each new job. */
struct leak_scan {
    uint32_t urls, decoys;
};

/* Has the guest write the decoys' files, if the sandbox has any. */
bool leak_scan_plant(struct sandbox *sandbox, struct error *error);

/* Takes a MESSAGE_LEAK. */
void leak_scan_on_message(struct sandbox *sandbox, const struct packet *packet);

/* Searches the next piece of a stream, which `where` names for a reader. */
void leak_scan_search(struct sandbox *sandbox, struct match_state *state, const char *where,
                      const char *data, size_t size);
