/* Takes what a build has changed in its root out of the sandbox. */
#pragma once

#include "broker/sandbox.h"

/* Writes it to `fd` as a layer, which is as little to be trusted as the guest. */
bool changes_collect(struct sandbox *sandbox, int fd, struct error *error);
