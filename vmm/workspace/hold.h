/* Decides which changes "mvbox apply" takes only when --trust names them. */
#pragma once

#include "proto/tree/autorun.h"
#include "workspace/changeset.h"
#include "workspace/selection.h"

/* The row of autorun.c that a file at `path` has because one of the project's own links leads to
 * it, as from ".git/hooks/pre-commit" to "scripts/check". 0 if there is none. */
uint32_t hold_find_linked_autorun(const struct selection *selection, const char *path);

/* The reason to hold a change that is not to an autorun file, or NULL. */
const char *hold_reason(const struct selection *selection, const struct changeset *set,
                        const struct change *change);
