/* Reads a guest's account of files. */
#pragma once

#include "base/json.h"

/* Turns a PART_ENTRIES into an array of {path, name, type, size, mode, uid, gid, seconds,
 * nanoseconds, target}, where `type` is "file", "dir" or "symlink". NULL if it is malformed. */
json_t *entries_parse(const char *data, size_t size);
