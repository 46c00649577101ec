/* Root images. An image is a folder with root.erofs and image.json, or a bare EROFS file;
 * docs/images.md gives the format. */
#pragma once

#include "base/error.h"
#include "base/json.h"

#define IMAGE_FORMAT 1
#define IMAGE_ROOT "root.erofs"
#define IMAGE_SETTINGS "image.json"
#define IMAGE_WORKDIR "/.workdir" /* in its root: a link to its WorkingDir, if it has one */
#define IMAGE_MAX_SETTINGS MIB

#define bad_image(error, ...) fail_as(error, ERROR_IMAGE, __VA_ARGS__)

struct image {
    int fd;
    uint64_t size;
    json_t *settings;        /* image.json, which the lists point into */
    const char *description; /* what is installed, for a model to read; or NULL */

    /* Each list ends with NULL. An empty list may itself be NULL. */
    char **variables; /* "NAME=VALUE" */
    char **entrypoint, **command;
    char **preload;          /* the Python modules of its warm snapshot */
    const char *rehearsal;   /* a cell that is typical of its use, or NULL */
    uint64_t preload_memory; /* the least --memory at which they are preloaded */
};

/* Looks for `name` in the folder `built_in`, then in the store, and last as a path; a name with
 * a slash is only a path. Call image_close() also after a failure. */
bool image_open(struct image *image, const char *name, const char *built_in, struct error *error);

/* Opens the image in a folder. `name` is for messages. */
bool image_open_folder(struct image *image, int folder, const char *name, struct error *error);

void image_close(struct image *image);
