/* What separates a task's process from the agent that it was forked from. */
#pragma once

#include "base/error.h"

/* Makes the calling process the task's: unprivileged for good, and filtered. */
bool confine_self(struct error *error);
