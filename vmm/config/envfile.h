/* Files of variables, in the .env syntax that docs/run.md describes. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

/* Appends to `variables` a newly allocated "NAME=VALUE" (a char *) for each variable.
 * Errors name the file and the line, and never quote a value. */
bool envfile_read(const char *path, struct buffer *variables, struct error *error);

/* Parses text that has already been read, and changes it in doing so. */
bool envfile_parse(struct buffer *text, const char *path, struct buffer *variables,
                   struct error *error);
