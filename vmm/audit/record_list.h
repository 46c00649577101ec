/* Lists the records of a home, and finds the one that a user means. The order is the ledger's,
 * which holds when the clock goes back. Records that the ledger does not list, as after it was
 * moved aside, count as older than all that it does. */
#pragma once

#include "base/file/home.h"

/* The summaries (record_reader.h) of the records that began at `since` or later, oldest first. NULL
 * with an error. */
json_t *record_list(const struct home *home, int64_t since, struct error *error);

/* Turns the beginning of an id, or "last", into a whole id. Anything else that could be a record's
 * name is returned as it is. The result is to be freed; NULL with an error. */
char *record_list_resolve(const struct home *home, const char *name, struct error *error);
