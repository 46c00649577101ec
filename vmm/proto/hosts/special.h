/* The special-purpose address ranges, which are not part of the public internet. */
#pragma once

#include "proto/hosts/rule.h"

/* Returns whether `address` lies within one of those ranges, and sets *range to it. `address` may
 * also be a network, or a name, which lies in none. */
bool special_range(const struct host *address, struct rule *range);
