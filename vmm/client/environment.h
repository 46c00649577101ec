/* A front end is started with the values of all secrets in its environment. Each broker gets only
 * its own, and the front end keeps none. */
#pragma once

#include "base/json.h"

/* The variables that mvbox itself reads, and those that are keys of `names`. With NULL it is the
 * whole environment. The list is to be freed, and its strings are the environment's own. */
char **environment_select(const json_t *names);

/* Empties the environment, and overwrites the memory that held it. */
void environment_erase(void);
