/* The addresses that are not the public internet's. */
#pragma once

#include "proto/hosts/rule.h"

/* Whether `address`, which may be a network or a name, lies in such a range, and in which. */
bool special_range(const struct host *address, struct rule *range);
