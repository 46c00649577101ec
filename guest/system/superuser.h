/* A sandbox in which root is granted. Root may change the image, but everything that the agent or
 * the kernel relies on is first put out of its reach. confine.h says what else root lacks. */
#pragma once

#include "guest/system/system.h"

/* No task may have run yet. */
bool superuser_admit(const struct system *system, struct error *error);
