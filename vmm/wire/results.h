/* What a cell yields, as the runner writes it to STREAM_RESULTS: parts, each a header and
 * its bytes. The task can write there too, so the parts are its own claims, as its output
 * is. guest/runner.py has the same numbers. */
#pragma once

#include "base/util.h"

#define RESULTS_MAX_BYTES (64 * MIB)
#define RESULTS_MAX_PARTS 4096

enum part_kind {
    PART_VALUE,  /* begins a result: the text of the cell's last value */
    PART_FIGURE, /* begins a result: the text of a figure */
    PART_HTML,   /* other forms of the result that has begun */
    PART_PNG,
    PART_FRESH, /* why the cell runs in a fresh interpreter, and not in the warm one */
    PART_READY, /* empty: the runner has preloaded its modules */
    PART_KINDS,
};

struct part_header {
    uint32_t kind, size;
};
