/* What an execution runs: a command or a cell, in the fixed environment. */
#pragma once

#include "base/buffer.h"
#include "image/image.h"

struct program {
    char *const *command; /* ended by NULL; empty for the image's own; NULL for a cell */
    const char *cell_name;
    const struct buffer *code;
    bool html;
    bool lasting;           /* the runner stays for further cells; `cell_name` is their folder */
    char *const *variables; /* "NAME=VALUE", ended by NULL; a later one overrides; may be NULL */
    bool no_entrypoint;     /* the command does not follow the image's entrypoint */
    bool builds;            /* the command is root, and may change the image; see changes.h */
};

/* Fails if neither the program nor the image names something to run. */
bool program_check(const struct program *program, const struct image *image, struct error *error);

/* All the words of a program that is no cell. Free the list, and not the words. */
char **program_words(const struct program *program, const struct image *image);

/* Append the requests for the program, and return its execute_flags. `warm` says that the
 * sandbox has a parked cell runner. */
uint32_t program_request(const struct program *program, const struct image *image, bool warm,
                         struct buffer *out);

/* The same for a cell runner that imports the image's modules, says PART_READY, and waits for a
 * cell. */
uint32_t program_preload_request(const struct image *image, struct buffer *out);
