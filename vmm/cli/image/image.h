/* The subcommands of "mvbox image", and the state and steps that they share. */
#pragma once

#include "config/options.h"
#include "image/progress.h"
#include "image/store.h"
#include "vm/supervisor.h"

struct image_work {
    struct options *options;
    struct supervisor supervisor;
    struct store store;
    struct draft draft;
    struct progress progress;
    int status; /* to exit with after a failure, if not 0 */
};

bool image_import(struct image_work *work, struct error *error);
bool image_export(struct image_work *work, struct error *error);
bool image_build(struct image_work *work, struct error *error);

/* The shared steps are in steps.c. */

/* Checks the name of the image that is to be made, and opens the supervisor, store and draft. */
bool work_begin(struct image_work *work, const char *name, struct error *error);

/* Fails if mkfs.erofs is missing. Call it before slow work, but not for a bundle, which needs
 * none. */
bool work_check_mkfs(const struct image_work *work, struct error *error);

/* Has skopeo copy `reference` into the draft, and returns the folder that holds it; or -1. */
int work_pull(struct image_work *work, const char *reference, struct error *error);

/* Runs mvbox-image (image/convert/protocol.h) on `data`; `image` is NULL for an import. */
bool work_convert(struct image_work *work, const char *action, const char *name, int data,
                  const struct image *image, struct error *error);

/* Checks the draft's image, names it, and prints its id. */
bool work_publish(struct image_work *work, const char *name, struct error *error);
