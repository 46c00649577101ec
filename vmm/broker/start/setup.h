/* The --setup of a sandbox: a shell command that runs before the inputs are there, with hosts of
 * its own and with no secret, tool or variable of the task's. */
#pragma once

#include "base/error.h"

struct sandbox;

/* Call it when the guest has started. Does nothing unless a setup is due. On success, no process or
 * connection of the setup's is left, and its hosts are closed. */
bool setup_run(struct sandbox *sandbox, struct error *error);
