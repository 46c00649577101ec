/* One collection of files from the guest, for --out or for a workspace: its deadline, and the
 * bounds on what the worker may report. */
#pragma once

#include "broker/guest.h"

struct collection {
    struct sandbox *sandbox;
    struct operation operation; /* the caller sets its `on_message` and `owner` */
    int64_t deadline;
    uint64_t path_bytes, mibs_left, autorun_files;
};

/* Sends the MESSAGE_COLLECT, and waits until the guest has returned everything. */
bool collection_run(struct collection *collection, struct message message, struct error *error);

/* For a MESSAGE_PROGRESS, and for a message whose data is a path. Each extends the deadline, and
 * returns false if the message is out of bounds. */
bool collection_take_progress(struct collection *collection);
bool collection_take_path(struct collection *collection, const struct packet *packet);

/* Raises result.autorun, for the first files of a collection. */
void collection_report_autorun(struct collection *collection, const char *path,
                               struct autorun_cause cause);
