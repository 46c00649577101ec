/* What separates a task's process from the agent that it was forked from. */
#pragma once

#include "base/error.h"

/* Makes the calling process the task's: unprivileged for good, and filtered. *listener is the
 * filter's, for the agent to take; it is closed on exec. `as_root`, it is only filtered. */
bool confine_self(bool as_root, int *listener, struct error *error);
