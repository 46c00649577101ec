/* A sandbox's --workspace: the project goes into /task, and what has changed there goes into the
 * record. The worker parses the guest's tree, and passes each entry on; the broker stores it. Each
 * function does nothing for a sandbox that has no workspace. */
#pragma once

#include "workspace/tracker.h"

struct sandbox;

struct workspace {
    struct selection selection;
    struct tracker tracker;
    json_t *left_behind; /* NULL, or for each path that could not be returned, the reason */
};

/* Chooses the files, and checks that they fit. It starts git, so the broker must be unconfined. */
bool workspace_open(struct sandbox *sandbox, struct error *error);

/* Copies them in. `tap` sees the tree as it is sent. */
bool workspace_put(struct sandbox *sandbox, const struct tap *tap, struct error *error);

/* Adds "workspace" to a sandbox's state, and sets *spool to the file that goes with it, or to -1.
 */
bool workspace_save(struct sandbox *sandbox, json_t *state, int *spool, struct error *error);

/* These take the place of the first two in a sandbox that comes from a save. */
bool workspace_reopen(struct sandbox *sandbox, struct error *error);
bool workspace_load(struct sandbox *sandbox, int spool, const json_t *saved, struct error *error);

/* Finds all the changes since the start, in place of those that an earlier call found. */
bool workspace_collect(struct sandbox *sandbox, struct error *error);

/* Stores those changes in the record, unless the sandbox was stopped at a violation. */
void workspace_store(struct sandbox *sandbox);

/* Adds "changes" and "withheld_inputs" to a result object, with or without a workspace. */
void workspace_describe(const struct sandbox *sandbox, json_t *result);

/* Adds lines that say what was left out, and what has changed. */
void workspace_explain(const struct sandbox *sandbox, json_t *lines);

void workspace_close(struct workspace *workspace);
