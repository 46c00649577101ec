/* What is kept of a one-shot job for the result object. It is zeroed where there was none. */
#pragma once

#include "broker/jobs/job.h"

struct capture {
    struct frame_exited exit;
    struct buffer copies[2]; /* of stdout and stderr */
    struct digest streams[STREAM_STDERR + 1];
    bool truncated; /* some of the output or results are missing */

    /* Unless `clip` is 0, each copy has only so many bytes: its stream's start and end. */
    uint64_t clip;
    struct clipping {
        struct buffer tail;
        uint64_t size;               /* of the stream so far */
        size_t head_size, tail_size; /* in the end, if there is a gap between them */
    } clippings[2];

    /* Of a cell. */
    bool is_cell, results_cut_short;
    struct cell_result *results;
    size_t result_count;
    json_t *exception, *dropped_files; /* or NULL */
    json_t *fresh_reason;              /* why the warm interpreter would not do; or NULL */
};

/* These two are for a capture that clips. The second joins each stream's start and end. */
void capture_add_output(struct capture *capture, unsigned stream, const char *data, size_t size);
void capture_end(struct capture *capture);

/* Where the byte at `position` of an output lies in its copy, or would lie if it had been kept. */
size_t capture_locate(const struct capture *capture, unsigned stream, uint64_t position);

/* Takes the buffers of `result`. */
void capture_add_result(struct capture *capture, struct cell_result *result);

/* Appends a cell's values, each on a line, as they are printed after its output. */
void capture_format_values(const struct capture *capture, struct buffer *text);

/* Drops all that a cell has sent but its output. */
void capture_drop_results(struct capture *capture);
void capture_free(struct capture *capture);
