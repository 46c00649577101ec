/* Writes a save, in a sandbox's helper. The broker supplies the parts. The manifest says what the
 * resumed sandbox may do, so all of that comes from the helper's own copy of the configuration. */
#pragma once

#include "broker/sandbox.h"
#include "broker/save/store.h"

struct save_draft {
    const struct sandbox *sandbox;
    int snapshot; /* that the VM was restored from, or -1 */

    bool is_open;
    struct saves saves;
    enum save_kind kind;
    char id[ID_LENGTH + 1], name[sizeof SAVE_DRAFT + ID_LENGTH];
    int folder; /* stays locked after a pause, until the helper ends */
    json_t *manifest;
};

/* Keeps the image and the snapshot, and creates the file for SAVE_MEMORY. *room is what the quota
 * has left. Call save_draft_close() also after a failure. */
bool save_draft_begin(struct save_draft *draft, enum save_kind kind, int *memory, uint64_t *room,
                      struct error *error);

/* Copies another part. */
bool save_draft_add(struct save_draft *draft, enum save_part part, int fd, struct error *error);

/* Gives the save its name. Takes over `summary`, the broker's words for a listing. */
bool save_draft_commit(struct save_draft *draft, json_t *summary, uint64_t *size,
                       struct error *error);

/* Removes a draft that was not committed. */
void save_draft_close(struct save_draft *draft);
