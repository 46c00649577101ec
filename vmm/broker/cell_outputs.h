/* A cell's results, put together from the parts that the worker passes on. */
#pragma once

#include "base/buffer.h"
#include "proto/results.h"
#include "proto/worker.h"

struct cell_result {
    bool is_figure;
    struct buffer text, html, png;
};

struct results {
    bool keep_html;
    struct cell_result *items;
    size_t count;
    bool ready;                 /* the runner has preloaded its modules */
    bool fresh;                 /* it had to start a fresh interpreter, */
    struct buffer fresh_reason; /* for this reason */
    bool cut_short, ended;

    struct buffer *filling; /* where the current part goes; NULL drops it */
    uint64_t parts, bytes;
};

/* Takes a MESSAGE_PART or MESSAGE_PARTS_END. False if it is not one, or breaks the limits. */
bool results_hear(struct results *results, const struct packet *packet);

/* Whether the result's picture begins as a PNG does. */
bool result_has_png(const struct cell_result *result);

void results_free(struct results *results);
