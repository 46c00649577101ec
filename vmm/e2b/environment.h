/* What a tenant's brokers get of the server's environment, which holds every tenant's secrets. */
#pragma once

#include "base/json.h"

/* The variables that mvbox itself reads, and those that are keys of `names`, which may be NULL.
 * The list is to be freed, and its strings are the environment's own. */
char **environment_select(const json_t *names);
