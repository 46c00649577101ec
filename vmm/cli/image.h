/* What "mvbox image" was asked, and the subcommands that do it. */
#pragma once

#include "cli/subcommand.h"
#include "image/progress.h"
#include "image/store.h"
#include "sandbox/supervisor.h"

struct errand {
    struct call call;
    const char *ref, *id, *from;
    json_t *preload;
    uint64_t max_size, max_files;
    bool json, quiet, insecure;

    struct supervisor supervisor;
    struct store store;
    struct draft draft;
    struct progress progress;
    int status; /* to exit with after a failure, if not 0 */
};

bool image_import(struct errand *errand, struct error *error);
bool image_export(struct errand *errand, struct error *error);
bool image_build(struct errand *errand, struct error *error);

/* The steps that they share, in image_steps.c. */

/* Checks the name of the image that is to be made, and opens the supervisor, store and draft. */
bool errand_begin(struct errand *errand, const char *name, struct error *error);

/* For ahead of slow work that would be lost without mkfs.erofs. A bundle needs none. */
bool errand_check_mkfs(struct error *error);

/* Has skopeo copy `reference` into the draft, and returns the folder that holds it; or -1. */
int errand_pull(struct errand *errand, const char *reference, struct error *error);

/* Runs mvbox-image (image/convert/protocol.h) on `data`; `image` is NULL for an import. */
bool errand_convert(struct errand *errand, const char *action, const char *name, int data,
                    const struct image *image, struct error *error);

/* Checks the draft's image, names it, and prints its id. */
bool errand_publish(struct errand *errand, const char *name, struct error *error);
