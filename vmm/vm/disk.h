/* The writable space of a sandbox with --disk-backing host: a nameless file in the cache's folder,
 * which the monitor maps and the guest mounts as ext4. Once a guest has run, its bytes are the
 * task's, so the host never mounts or parses them. */
#pragma once

#include "base/error.h"
#include "config/settings.h"

/* The size of the file, with room for the file system's own tables; 0 if there is none. */
uint64_t disk_file_size(const struct settings *settings);

/* Returns a file of zeros whose space is reserved on the host; -1 with an error. */
int disk_reserve(const struct settings *settings, struct error *error);

/* The same, with an empty file system in it. */
int disk_create(const struct settings *settings, struct error *error);
