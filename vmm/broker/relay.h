/* Moves bytes between one of the caller's standard streams and a pipe to the worker, in
 * bounded memory and without ever blocking the loop. */
#pragma once

#include "base/buffer.h"
#include "base/loop.h"
#include "base/tap.h"

/* What the relays of stdout and stderr may still pass, together. */
struct allowance {
    uint64_t left;
    bool exceeded;
    bool withheld; /* nothing more is to be written, even of what is queued */
};

struct relay {
    struct watch source, sink;
    struct buffer queue;
    size_t hold;  /* it reads while less than this is queued */
    size_t piece; /* the most that one write to the sink is sure to take without waiting */
    struct allowance *allowance; /* or NULL */
    const struct tap *tap;       /* or NULL: sees all that is passed on */
    struct buffer *copy;         /* or NULL: gets the first `copy_limit` bytes */
    uint64_t copy_limit;
    bool copy_cut;
    int failure; /* the errno of a write that failed, unless its reader had gone */
};

/* Owns both descriptors. `sink` may be -1. Set `allowance` and `copy` afterwards. If the
 * sink's reader goes, the source is closed, and so its writer gets SIGPIPE. */
void relay_open(struct relay *relay, struct loop *loop, int source, int sink);

/* From now on it reads up to `hold` bytes ahead of a slow sink. */
void relay_hold(struct relay *relay, size_t hold);

static inline bool relay_is_reading(const struct relay *relay)
{
    return watch_is_open(&relay->source);
}

static inline bool relay_is_writing(const struct relay *relay)
{
    return watch_is_open(&relay->sink) && relay->queue.size > 0;
}

/* Gives up on the source, and drops what is queued, from the copy too. */
void relay_withhold(struct relay *relay);

/* Gives up on the source. What is queued is still written. */
void relay_stop_reading(struct relay *relay);
void relay_close(struct relay *relay);
