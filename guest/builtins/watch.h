/* The builtin "watch" of proto/builtin.h, on inotify. The changes wait here until the host asks for
 * them, so a client that reads slowly costs the host nothing. */
#pragma once

#include "base/util.h"

/* Returns true once stdin has ended. False with errno, which is EOVERFLOW if changes were lost. */
bool watch_folder(char **operands);
