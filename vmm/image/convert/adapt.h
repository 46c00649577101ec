/* Makes a foreign root and its configuration fit the guest; see guest/system/root.c. */
#pragma once

#include "image/convert/rootfs.h"

/* Clears the places that the agent mounts on or writes to, and gives the task's user a name. */
bool adapt_root(struct rootfs *rootfs, struct error *error);

/* Records the WorkingDir of a container's configuration, which may be NULL, as IMAGE_WORKDIR. */
bool adapt_workdir(struct rootfs *rootfs, const json_t *config, struct error *error);

/* Returns the image.json for a container's configuration, which may be NULL. */
json_t *adapt_settings(struct rootfs *rootfs, const json_t *config);
