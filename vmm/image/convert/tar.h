/* Adds tar archives and folders to a rootfs. An archive may be plain, gzip, zstd, xz or bzip2. */
#pragma once

#include "base/digest.h"
#include "image/convert/rootfs.h"

/* Reads to the end of `fd`, which may be a pipe. */
bool tar_unpack(struct rootfs *rootfs, int fd, struct error *error);

/* The same for a layer, whose whiteouts hide what lower layers gave. Unless it is NULL, `plain`
 * gets the digest of the archive without its compression. */
bool tar_apply_layer(struct rootfs *rootfs, int fd, struct digest *plain, struct error *error);

/* Follows no symbolic link, and enters no other file system. */
bool tar_copy_folder(struct rootfs *rootfs, int folder, struct error *error);
