/* Container images: an OCI layout, what "docker save" writes, and skopeo's "dir:". */
#pragma once

#include "image/convert/source.h"

bool manifest_is_present(const struct source *source);

/* Finds the image for linux/amd64 that the job means, and applies its layers to `rootfs`. Every
 * digest is checked. Gives its configuration's member "config", which may be NULL. */
bool manifest_apply(const struct source *source, struct rootfs *rootfs, json_t **config,
                    struct error *error);
