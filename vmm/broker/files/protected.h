/* Keeps a task from replacing the files that mvbox itself runs or trusts, when they lie within an
 * --out folder that it may overwrite. */
#pragma once

#include "broker/sandbox.h"

/* Reserves the tools, the alert, the policy, mvbox's own programs, MVBOX_HOME and MVBOX_CACHE in
 * the sandbox's outputs, as far as they lie within that folder. */
void protected_reserve(struct sandbox *sandbox);
