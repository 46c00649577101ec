/* What "mvbox image" was asked, and the subcommands that do it. */
#pragma once

#include "config/subcommand.h"
#include "image/progress.h"
#include "image/store.h"
#include "vm/supervisor.h"

struct builtin {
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

bool image_import(struct builtin *builtin, struct error *error);
bool image_export(struct builtin *builtin, struct error *error);
bool image_build(struct builtin *builtin, struct error *error);

/* The steps that they share, in image_steps.c. */

/* Checks the name of the image that is to be made, and opens the supervisor, store and draft. */
bool builtin_begin(struct builtin *builtin, const char *name, struct error *error);

/* For ahead of slow work that would be lost without mkfs.erofs. A bundle needs none. */
bool builtin_check_mkfs(struct error *error);

/* Has skopeo copy `reference` into the draft, and returns the folder that holds it; or -1. */
int builtin_pull(struct builtin *builtin, const char *reference, struct error *error);

/* Runs mvbox-image (image/convert/protocol.h) on `data`; `image` is NULL for an import. */
bool builtin_convert(struct builtin *builtin, const char *action, const char *name, int data,
                     const struct image *image, struct error *error);

/* Checks the draft's image, names it, and prints its id. */
bool builtin_publish(struct builtin *builtin, const char *name, struct error *error);
