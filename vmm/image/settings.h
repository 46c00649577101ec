/* image.json, which is not trusted. */
#pragma once

#include "image/image.h"

/* Checks image->settings, and fills in what they say. `name` is for messages. */
bool settings_take(struct image *image, const char *name, struct error *error);

/* Parses the file into image->settings, and then does the same. */
bool settings_read(struct image *image, int fd, const char *name, struct error *error);

/* The one spelling in which settings are stored, so that equal ones have one digest. */
char *settings_text(const json_t *settings);
