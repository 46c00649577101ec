/* The files of what is being imported: a folder, or an archive that has been unpacked. No path
 * or link leads out of it. */
#pragma once

#include "image/convert/rootfs.h"

struct source {
    int folder; /* -1 for an archive */
    struct rootfs *unpacked;
};

/* Opens a plain file for reading; -1 with errno. */
int source_open(const struct source *source, const char *path);

bool source_has(const struct source *source, const char *path);

/* Like source_open(), but sets an error. Unless `digest` is NULL, the file must have that
 * digest. */
int source_open_checked(const struct source *source, const char *path, const char *digest,
                        struct job *job, struct error *error);

/* Opens a file as source_open_checked() does, and parses it as JSON. NULL with an error. */
json_t *source_json(const struct source *source, const char *path, const char *digest,
                    struct error *error);
