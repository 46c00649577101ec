/* Adds tar archives and folders to a rootfs. An archive may be plain, gzip, zstd, xz or bzip2. */
#pragma once

#include "base/digest.h"
#include "image/convert/rootfs.h"

/* Reads to the end of `fd`, which may be a pipe. */
bool tar_unpack(struct rootfs *rootfs, int fd, struct error *error);

/* Unpacks a layer, whose whiteouts hide entries of lower layers. Unless it is NULL, `plain` gets
 * the digest of the uncompressed archive. */
bool tar_apply_layer(struct rootfs *rootfs, int fd, struct digest *plain, struct error *error);

/* Adds a folder's tree. It follows no symbolic link, and enters no other file system. */
bool tar_copy_folder(struct rootfs *rootfs, int folder, struct error *error);
