/* Building an image: the task is root, may write anywhere, and its changes leave as a layer.
 * Root can undo all that the agent has set up, so only the host's limits and evidence hold. */
#pragma once

#include "guest/system/system.h"

/* Makes the root writable, up to the task's disk, and installs BUILD_PACKER. */
bool build_begin(const struct system *system, struct error *error);

/* BUILD_PACKER, which is the agent under another name: writes the changes to standard output, as
 * a tar archive with OCI whiteouts. */
int build_pack_main(void);
