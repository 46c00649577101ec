/* Numbers as people type them. Each function returns false unless all of `text` is valid. */
#pragma once

#include "base/util.h"

/* Decimal digits and nothing else. */
bool units_parse_count(const char *text, uint64_t *count);

/* "512M", "1.5G", "2GiB", "2g", "2GB", all in powers of 1024; a bare number is bytes. */
bool units_parse_size(const char *text, uint64_t *bytes);

/* "500ms", "1.5s", "2m", "1h", "7d"; a bare number is seconds. */
bool units_parse_time(const char *text, uint64_t *milliseconds);
