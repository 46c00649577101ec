/* Collects the changes that a build has made to its root file system. */
#pragma once

#include "broker/sandbox.h"

/* Writes the changes to `fd` as a layer. The guest makes that layer, so it is hostile input. */
bool changes_collect(struct sandbox *sandbox, int fd, struct error *error);
