/* Parses and checks an image's image.json, which is not trusted. */
#pragma once

#include "image/image.h"

/* Returns the settings of an image for this host that has no others. */
json_t *settings_new(void);

/* Checks image->settings, and sets the image's other fields from them. `name` is for messages. */
bool settings_take(struct image *image, const char *name, struct error *error);

/* Parses the file into image->settings, and then calls settings_take(). */
bool settings_read(struct image *image, int fd, const char *name, struct error *error);

/* Returns the canonical text of the settings, so that equal settings have the same digest. */
char *settings_text(const json_t *settings);
