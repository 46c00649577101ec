/* Streams the events of all records, and the lines of the ledger, to standard output. The events of
 * one record come in order. Each is printed at least once, and twice only after an interruption. */
#pragma once

#include "base/file/home.h"

enum follow_format {
    FOLLOW_JSON,
    FOLLOW_OCSF,
};

struct follow_options {
    /* The path of a file that holds the position to resume from, and that is kept up to date; or
     * NULL. */
    const char *cursor;
    int64_t since; /* without a position, the stream begins with the records begun since then */
    enum follow_format format;
    bool once; /* return when nothing new is left, and not when standard output's reader has gone */
};

bool follow_records(const struct home *home, const struct follow_options *options,
                    struct error *error);

/* Prints a value as one line of JSON in ASCII, so that it cannot control a terminal. */
void follow_print(const json_t *value);
