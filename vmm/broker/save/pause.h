/* Saves a running sandbox, from the broker's side. */
#pragma once

#include "broker/sandbox.h"
#include "broker/save/store.h"

/* How long a sandbox gets to come to a point at which it can be saved. */
#define PAUSE_PATIENCE_MS 10000

/* Writes a save, and returns its "save" (an id) and its "bytes"; NULL with an error, after which
 * the sandbox goes on unless it has failed. After a SAVE_PAUSE the guest stays stopped, and the
 * sandbox must be ended. `summary` is added to the save's listing. */
json_t *pause_save(struct sandbox *sandbox, enum save_kind kind, json_t *summary,
                   struct error *error);
