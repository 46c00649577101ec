/* What is kept of a one-shot job for the result object. It is zeroed where there was none. */
#pragma once

#include "broker/jobs/job.h"

struct capture {
    struct frame_exited exit;
    struct buffer copies[2]; /* of stdout and stderr */
    struct digest streams[STREAM_STDERR + 1];
    bool truncated; /* some of the output or results are missing */

    /* Of a cell. */
    bool is_cell, results_cut_short;
    struct cell_result *results;
    size_t result_count;
    json_t *fresh_reason; /* why the warm interpreter would not do; or NULL */
};

/* Takes the buffers of `result`. */
void capture_add_result(struct capture *capture, struct cell_result *result);
void capture_drop_results(struct capture *capture);
void capture_free(struct capture *capture);
