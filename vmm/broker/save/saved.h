/* A save that is open, checked and locked, for a sandbox to start from. */
#pragma once

#include "broker/registry.h"
#include "broker/save/store.h"

struct saved {
    struct saves saves;
    char id[ID_LENGTH + 1];
    bool forks; /* the new sandbox is another one, and the save stays */
    int folder;
    json_t *manifest, *state;
    int parts[SAVE_PARTS], snapshot; /* -1 for those that it lacks */
    char path[PATH_MAX + NAME_MAX];
};

/* Waits for whoever else is writing or resuming the save. Fails with ERROR_USAGE if it is not there
 * by then, or is not a pause and `forks` is false. Call saved_close() in any case. */
bool saved_open(struct saved *saved, const char *id, bool forks, struct error *error);
void saved_close(struct saved *saved);

/* Removes a save. If it is a pause, that ends its sandbox, whose record is sealed with `reason`. */
bool saved_discard(const char *id, const char *reason, struct error *error);

/* Discards the saves that have expired, and returns the manifests of the others; NULL with an
 * error.
 */
json_t *saved_list(struct error *error);
