/* Starts a sandbox from a save: the saved one again, or a fork of it. */
#pragma once

#include "broker/sandbox.h"
#include "broker/save/saved.h"

/* Takes the place of sandbox_open() and sandbox_start(), with a configuration that inherit_apply()
 * has completed. The jobs that were running report to the listener in `options`. The save is
 * removed just before a resumed guest runs, so any failure keeps it. Closes `saved` on success. */
bool resume_sandbox(struct sandbox *sandbox, struct supervisor *supervisor,
                    const struct sandbox_config *config, struct saved *saved,
                    const struct job_options *options, struct error *error);
