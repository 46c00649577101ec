/* What records count as against a quota. */
#pragma once

#include "audit/home.h"

/* 0 for a record that is not there. */
uint64_t usage_of_record(const struct home *home, const char *id);
