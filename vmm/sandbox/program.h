/* What an execution runs: a command or a cell, in the fixed environment. */
#pragma once

#include "base/buffer.h"

struct program {
    char *const *command; /* ended by NULL; NULL for a cell */
    const char *cell_name;
    const struct buffer *code;
    bool html;
    char *const *variables; /* "NAME=VALUE", ended by NULL; a later one overrides; may be NULL */
};

/* Append the requests for the program, and return its execute_flags. `warm` says that the
 * sandbox has a parked cell runner. */
uint32_t program_request(const struct program *program, bool warm, struct buffer *out);

/* The same for a cell runner that imports `modules`, says PART_READY, and waits for a cell. */
uint32_t program_preload_request(char *const *modules, struct buffer *out);
