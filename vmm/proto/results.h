/* What a cell yields, as the runner writes it to STREAM_RESULTS: parts, each a header and
 * its bytes. The task can write there too, so the parts are its own claims, as its output
 * is. guest/runner.py has the same numbers. */
#pragma once

#include "base/util.h"

#define RESULTS_MAX_BYTES (64 * MIB)
#define RESULTS_MAX_PARTS 4096
#define RESULTS_MAX_FORM (16 * MIB) /* one part, in a sandbox that lasts */

enum part_kind {
    PART_VALUE,  /* begins a result: the text of the cell's last value */
    PART_FIGURE, /* begins a result: the text of a figure */
    PART_HTML,   /* other forms of the result that has begun */
    PART_PNG,
    PART_FRESH, /* why the cell runs in a fresh interpreter, and not in the warm one */
    PART_READY, /* empty: the runner has preloaded its modules */
    PART_KINDS,

    /* Only under EXECUTE_LASTING, where the limits count from the last PART_DONE. */
    PART_SHOWN = PART_KINDS, /* empty: the result that has begun has no further form */
    PART_LAST,               /* empty: the next result is the value of the last expression */
    PART_ERROR,              /* an exception's name, a NUL, its text, a NUL, its traceback */
    PART_STARTED,            /* an int32_t: the number of a command's process */
    PART_ENTRIES,            /* files, as in builtin.h */
    PART_DONE,               /* part_done: the cell or the builtin has ended */
    PART_LASTING_KINDS,
};

struct part_done {
    int32_t code, signal;
    int32_t failure; /* the errno for which a builtin could not be done */
};

struct part_header {
    uint32_t kind, size;
};
