/* The task's home starts empty, except for the caches that the image provides. */
#pragma once

#include "base/error.h"

/* Copies the plain files and folders of `cache`, if it exists, to ".cache" in `home`, owned by
 * the task. Files that would take the copy past 512 KiB are skipped: a cache can be rebuilt. */
bool home_fill_cache(const char *home, const char *cache, struct error *error);

/* Copies the files, folders and links within `source` into `home`, and gives them to the task. */
bool home_copy_all(const char *home, const char *source, struct error *error);
