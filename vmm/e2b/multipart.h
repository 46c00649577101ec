/* Splits a body of the type multipart/form-data (RFC 7578) that is whole in memory. */
#pragma once

#include "base/error.h"
#include "base/json.h"

#define MULTIPART_MAX_FILES 10000

/* An array of {"path", "offset", "size"}: the file name of each part that has one, and where in
 * the body its bytes are. NULL with an error. */
json_t *multipart_split(const char *content_type, const char *body, size_t size,
                        struct error *error);
