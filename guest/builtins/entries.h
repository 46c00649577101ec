/* Describes files for the builtins, as proto/builtin.h lays down, and keeps their metadata. Each
 * function returns false with errno on failure. */
#pragma once

#include "base/buffer.h"
#include "proto/builtin.h"

/* Appends the entry of a file. A link to a folder is no folder for *is_folder. */
bool entries_add(struct buffer *entries, const char *path, enum watch_event change,
                 bool *is_folder);

/* Appends an entry that has only its path and its change. */
void entries_add_bare(struct buffer *entries, const char *path, enum watch_event change);

/* Visits a folder's entries in the order of their names, until a visit fails. */
bool each_child(const char *folder, bool (*visit)(const char *path, void *context), void *context);

/* `pairs` are KEY=VALUE, and end with NULL. */
bool metadata_replace(int fd, char **pairs);
bool metadata_copy(const char *from, int to);
