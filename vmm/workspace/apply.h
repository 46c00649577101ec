/* Makes changes in the project's folder: all of them, or none. */
#pragma once

#include "workspace/changeset.h"

/* Passes over the changes that the folder already has, and counts the others in *applied. If a file
 * is neither as the sandbox got it nor as it left it, names each such file on standard error and
 * fails. The caller has removed from `set` what is to be held back. */
bool apply_changes(const struct changeset *set, size_t *applied, struct error *error);
