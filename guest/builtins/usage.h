/* The builtin "usage" of proto/builtin.h. */
#pragma once

#include "base/util.h"

/* False with errno. */
bool usage_measure(char **operands);
