/* Root images. An image is a folder with root.erofs and image.json, or a bare EROFS file;
 * docs/images.md gives the format. */
#pragma once

#include "base/error.h"

#define IMAGE_FORMAT 1

struct image {
    int fd;
    uint64_t size;
    char **preload;          /* the Python modules of its warm snapshot, ended by NULL; or NULL */
    uint64_t preload_memory; /* the least --memory with which they are worth preloading */
};

/* `name` is a path if it has a slash, or if `built_in` has no image of that name and there
 * is such a file. */
bool image_open(struct image *image, const char *name, const char *built_in, struct error *error);
void image_close(struct image *image);
