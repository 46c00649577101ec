/* Confines a task's process after it has been forked from the agent. */
#pragma once

#include "base/error.h"

/* Drops the calling process's privileges for good, and installs the task's seccomp filter. With
 * `as_root`, it only installs the filter. *listener is the filter's notification descriptor, which
 * the agent takes; it is closed on exec. */
bool confine_self(bool as_root, int *listener, struct error *error);
