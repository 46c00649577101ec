/* Whole reads and writes. Each returns false with errno set; a file that ends early is ENODATA. */
#pragma once

#include "base/util.h"

bool io_read_all(int fd, void *data, size_t size);
bool io_write_all(int fd, const void *data, size_t size);
bool io_read_at(int fd, void *data, size_t size, uint64_t offset);
bool io_write_at(int fd, const void *data, size_t size, uint64_t offset);

/* The size of a file or a block device. */
bool io_size(int fd, uint64_t *size);

/* A file with no name that holds `data`, to be read from its start; or -1. */
int io_memory_file(const void *data, size_t size);

bool io_set_nonblocking(int fd);

/* For the small files of /proc and /sys. `path` is relative to `folder`, or AT_FDCWD.
 * What is read is cut to fit, and terminated. */
bool io_read_text(int folder, const char *path, char *text, size_t capacity);
bool io_write_text(int folder, const char *path, const char *format, ...) PRINTF(3, 4);

/* The number after `key` at the start of a line of such a file; 0 if there is none. */
uint64_t io_read_counter(int folder, const char *path, const char *key);

/* As openat() with O_CLOEXEC. `resolve` has RESOLVE_ flags of openat2(), which restrict the lookup.
 */
int io_open_restricted(int folder, const char *path, int flags, uint64_t resolve);

/* Whether the path leads to a folder, and through no symbolic link. */
bool io_is_real_folder(const char *path);

/* Creates a folder and its missing parents. */
bool io_make_folders(const char *path, mode_t mode);
