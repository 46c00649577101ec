/* Writes the new image into DRAFT_IMAGE. */
#pragma once

#include "image/convert/rootfs.h"

/* Checks the settings, and writes image.json. */
bool finish_settings(const struct job *job, json_t *settings, struct error *error);

/* Makes root.erofs. The same files give the same bytes. */
bool finish_root(struct rootfs *rootfs, struct error *error);

/* Copies an existing root.erofs, in place of making one. */
bool finish_copy(struct job *job, int root, struct error *error);
