/* The task's home starts empty, but for the caches that the image has made for it. */
#pragma once

#include "base/error.h"

/* Copies the plain files and folders of `cache`, if there is one, to ".cache" in `home`, and gives
 * them to the task. What would take them past 512 KiB is left out, as a cache can be made anew. */
bool home_fill_cache(const char *home, const char *cache, struct error *error);
