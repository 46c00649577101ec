/* What a broker knows of its sandbox beyond the configuration, as the JSON of SAVE_STATE. A broker
 * that was taken over chooses that, so it can spoil its own sandbox, and must grant nothing. */
#pragma once

#include "broker/sandbox.h"

/* For a guest that is paused, and whose findings are settled. */
json_t *state_describe(struct sandbox *sandbox);

/* For a guest that has been started from its save, and is still paused. Goes on with the record, or
 * begins that of a fork, and takes up the jobs. They report to the listener in `options`. */
bool state_restore(struct sandbox *sandbox, const struct job_options *options, struct error *error);
