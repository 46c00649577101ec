/* Streams the events of all records, and the ledger's, to standard output. Those of one
 * record come in order. Each comes at least once, and again only after an interruption. */
#pragma once

#include "base/file/home.h"

/* With `cursor`, the path of a file, it goes on from where that says and keeps it up to date;
 * otherwise it begins with the oldest record. Unless `once`, it ends only when its reader does. */
bool follow_records(const struct home *home, const char *cursor, bool once, struct error *error);

/* Prints a value as one line of ASCII, which no terminal obeys. */
void follow_print(const json_t *value);
