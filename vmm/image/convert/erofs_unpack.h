/* Reads the root of an existing image, for another to be built on. The image is not trusted.
 * "fsck.erofs --extract" of erofs-utils 1.5 would turn its hard links into copies. */
#pragma once

#include "image/convert/rootfs.h"

/* Adds every entry of an uncompressed EROFS file to `rootfs`. */
bool erofs_unpack(struct rootfs *rootfs, int fd, struct error *error);
