/* A bundle: an image as one file, for another host. It is a tar archive, packed with zstd, of
 * bundle.json, image.json and root.erofs. The first gives the format and the image's id. */
#pragma once

#include "image/convert/source.h"

#define BUNDLE_FORMAT 1

/* Whether the source is a bundle, or an image's own folder, which has no bundle.json. */
bool bundle_is_present(const struct source *source);

/* Writes the image into DRAFT_IMAGE, and checks it against the bundle's id. */
bool bundle_import(const struct source *source, struct job *job, struct error *error);

bool bundle_export(const struct image *image, int fd, struct job *job, struct error *error);
