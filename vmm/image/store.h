/* The imported images, in the folder "images" of MVBOX_HOME:
 *
 *   content/ID/   an image, which is never changed; ID is the digits of its id
 *   names/NAME    a symbolic link to one
 *   drafts/X/     work in progress, locked by the process that does it; if not, it is to be deleted
 *
 * An image enters and leaves by one rename. Whoever has opened its files can go on using them. */
#pragma once

#include <limits.h>

#include "image/identity.h"

#define STORE_MAX_NAME 128
#define STORE_SHORT_ID 12 /* this many digits may stand for an id */
/* Where in a draft its image is put together. */
#define DRAFT_IMAGE "image"

struct store {
    int folder; /* -1 if there is no store yet, which counts as an empty one */
    char path[PATH_MAX - 64];
};

#define STORE_CLOSED                                                                               \
    {                                                                                              \
        .folder = -1                                                                               \
    }
#define autostore __attribute__((cleanup(store_close)))

bool store_open(struct store *store, bool create, struct error *error);
void store_close(struct store *store);

/* Opens the store, and returns the folder of the image with this name or id; -1 with errno. Until
 * store_close(), no other process can remove an image. */
int store_find(struct store *store, const char *name);

bool store_check_name(const char *name, struct error *error);

/* Returns [{"name", "id", "size"}], sorted by name. The name is null for an image without one. */
json_t *store_list(const struct store *store, struct error *error);

/* Removes a name, and its image if that has no other name. Given an id, removes the image with all
 * its names. */
bool store_remove(const struct store *store, const char *name, struct error *error);

/* Removes the images that have no name, and abandoned drafts. Adds their size to *freed. */
bool store_prune(const struct store *store, uint64_t *freed, struct error *error);

struct draft {
    int folder;
    char path[PATH_MAX];
};

/* Makes an empty draft, and removes abandoned ones. Call draft_end() in any case. */
bool draft_begin(struct draft *draft, const struct store *store, struct error *error);

/* Moves the draft's image, whose id is `id`, into the store, and points `name` at it. */
bool draft_publish(const struct draft *draft, const struct store *store, const char *id,
                   const char *name, struct error *error);

/* Returns the disk space that the draft takes. */
uint64_t draft_size(const struct draft *draft);

/* Removes the draft. */
void draft_end(struct draft *draft);
