/* Streams the events of all records, and the lines of the ledger, to standard output. The events of
 * one record come in order. Each is printed at least once, and twice only after an interruption. */
#pragma once

#include "base/file/home.h"

/* `cursor` is the path of a file that holds the position to resume from, and that is kept up to
 * date. If it is NULL, the stream begins with the oldest record. With `once`, this returns when
 * nothing new is left; otherwise, when the reader of standard output has gone. */
bool follow_records(const struct home *home, const char *cursor, bool once, struct error *error);

/* Prints a value as one line of JSON in ASCII, so that it cannot control a terminal. */
void follow_print(const json_t *value);
