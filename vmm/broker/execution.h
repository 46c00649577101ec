/* One program or cell in a sandbox, with its streams and its limits of time and output. */
#pragma once

#include "broker/cell_outputs.h"
#include "broker/relay.h"
#include "broker/sandbox.h"

struct execution_plan {
    const struct buffer *request; /* and `flags`, from program.h */
    uint32_t flags;
    /* Borrowed. With -1, the input stays open and empty, and an output is not passed on. */
    int input, outputs[2];
    uint64_t copy_limit; /* how much of each output to keep */
    uint64_t max_output;
    const struct tap *taps; /* NULL, or one each for the input and the two outputs */
    bool keep_html;
    bool more_requests; /* STREAM_REQUEST stays open after this one */
};

enum ending {
    ENDING_OWN, /* it has not been stopped */
    ENDING_TIMEOUT,
    ENDING_OUTPUT_LIMIT,
};

/* What sees one of the outputs as it passes. */
struct outlet {
    struct tap tap;
    const struct tap *callers;
    struct sandbox *sandbox;
    const char *name;
    bool shown; /* it has a reader, and not only a copy */
    struct match_state match_state;
};

struct execution {
    struct sandbox *sandbox;
    struct operation operation;
    bool is_cell;
    struct relay input, outputs[2];
    int held[2]; /* the writing ends of inputs that stay open */
    struct allowance allowance;
    struct outlet outlets[2];
    struct buffer copies[2];
    struct results results;

    enum ending ending;
    bool exited;
    struct frame_exited exit;
};

/* Call execution_close() also after a failure. The execution must not move until then. */
bool execution_start(struct execution *execution, struct sandbox *sandbox,
                     const struct execution_plan *plan, struct error *error);

/* Waits for its end, and ends it at the deadline or when its output is over the limit. On
 * success, and as far as possible on failure, all its output has left the sandbox. */
bool execution_wait(struct execution *execution, int64_t deadline, struct error *error);

/* Writes what a slow reader has not yet taken; the sandbox is not needed for that. Unless
 * `patient`, gives up on a reader that takes nothing for some seconds. */
bool execution_flush(struct execution *execution, struct supervisor *supervisor, bool patient,
                     struct error *error);

/* Drops its results, and all output that no reader has got. */
void execution_withhold(struct execution *execution);

/* Whether some of its output or results are missing. */
bool execution_is_truncated(const struct execution *execution);

/* Safe on a zeroed execution. */
void execution_close(struct execution *execution);
