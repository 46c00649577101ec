/* Container images: an OCI layout, what "docker save" writes, and skopeo's "dir:". */
#pragma once

#include "image/convert/source.h"

bool manifest_is_present(const struct source *source);

/* Finds the job's image for this host, and applies its layers to `rootfs`. Every digest is
 * checked. Sets *config to the member "config" of the image's configuration, or to NULL. */
bool manifest_apply(const struct source *source, struct rootfs *rootfs, json_t **config,
                    struct error *error);
