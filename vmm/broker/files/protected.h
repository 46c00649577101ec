/* Keeps a task from replacing the files that mvbox itself runs or trusts, when they lie within an
 * --out folder that it may overwrite. */
#pragma once

#include "broker/sandbox.h"

/* Fills the sandbox's `protected_paths`, if it can ever overwrite a file: the real paths of the
 * tools, the alert, the policy, mvbox's own programs, MVBOX_HOME and MVBOX_CACHE. */
void protected_find(struct sandbox *sandbox);

/* Reserves those of the paths that lie within the folder, if files in that may be overwritten. */
void protected_reserve(struct outputs *outputs, struct strings paths);
