/* Decodes a guest's description of its files. */
#pragma once

#include "base/util.h"

/* Sends the broker a PART_ENTRY for each entry of a PART_ENTRIES, and then that part, empty. Sends
 * nothing if any entry is malformed. */
void entries_decode(uint32_t operation, const char *data, size_t size);
