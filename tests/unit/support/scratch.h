/* Temporary files and folders. Whatever cannot be done aborts. */
#pragma once

#include <limits.h>

#include "base/util.h"

struct scratch {
    char path[PATH_MAX];
    int fd;
};

/* Makes an empty folder in $TMPDIR. */
void scratch_open(struct scratch *scratch);
void scratch_close(struct scratch *scratch);

/* Paths are relative to `folder`. */
void scratch_write(int folder, const char *path, const char *text, mode_t mode);
bool scratch_holds(int folder, const char *path, const char *text);
mode_t scratch_mode(int folder, const char *path); /* 0 if there is nothing */
unsigned scratch_count(int folder, const char *path);

/* Calls `visit` for each entry of a folder, and returns their number. */
unsigned scratch_list(int folder, const char *path,
                      void (*visit)(void *owner, int parent, const char *name), void *owner);

/* Removes everything in a folder, following no link. */
void scratch_empty(int folder, const char *path);

/* A file with no name. */
int scratch_file(const void *data, size_t size);
