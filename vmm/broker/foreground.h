/* Connects a job to descriptors: the broker's own standard streams, or those of a client. It
 * moves their bytes in bounded memory, and never blocks the loop. */
#pragma once

#include "broker/result/capture.h"
#include "broker/terminal.h"

/* All are borrowed. With -1, the input stays open and empty, and an output is not passed on. */
struct foreground_streams {
    int input, outputs[2];
    struct terminal *terminal; /* the user's, for the job of "mvbox run --tty"; or NULL */
};

#define NO_STREAMS ((struct foreground_streams){-1, {-1, -1}})

struct foreground_output {
    struct foreground *foreground;
    struct watch sink;
    struct buffer queue;
    size_t piece; /* the most that one write to the sink is sure to take without waiting */
    int failure;  /* the errno of a write that failed, unless its reader had gone */
    bool is_shown, copy_is_cut;
};

struct foreground {
    struct sandbox *sandbox;
    struct capture *capture;
    uint64_t copy_limit;
    struct job_options options; /* with which to start the job */
    struct terminal *terminal;
    struct watch input;
    struct foreground_output outputs[2];

    /* Once the job has ended. */
    enum status status;
    int32_t pid; /* of a command */
    bool has_terminal;
    json_t *answer; /* as its listener got it; NULL if the sandbox ended first */
    bool was_refused;
    struct error refusal;
};

/* A terminal is writable while it has room for one byte, so a write to it may wait. For a terminal
 * that the user may open, this returns a descriptor that does not, and that lasts as long as the
 * process. Otherwise it returns `fd`. */
int foreground_reopen(int fd);

/* Keeps up to `copy_limit` bytes of each output in `capture`. Set the limits in `options`
 * afterwards. The foreground must not move until foreground_close(). */
void foreground_open(struct foreground *foreground, struct sandbox *sandbox,
                     struct foreground_streams streams, struct capture *capture,
                     uint64_t copy_limit);

/* Decides whether the loop's next round reads the input. Returns the job; NULL once it has ended.
 */
struct job *foreground_pace(struct foreground *foreground);

/* Waits until the sandbox's one job has ended, or is a cell runner that has preloaded its modules.
 * On success, and as far as possible on failure, all of an ended job's output has left the VM. */
bool foreground_wait(struct foreground *foreground, struct error *error);

/* Passes no more output on, and drops what no reader has got. */
void foreground_mute(struct foreground *foreground);

/* Drops the results, and all output that no reader has got. */
void foreground_withhold(struct foreground *foreground);

/* Writes what a slow reader has not yet taken; the VM is not needed for that. Unless `patient`,
 * gives up on a reader that takes nothing for some seconds. */
bool foreground_flush(struct foreground *foreground, bool patient, struct error *error);

/* Fails if an output could not be written, unless its reader had gone. */
bool foreground_check(const struct foreground *foreground, struct error *error);

/* Whether foreground_flush() has given up on that output's reader. */
static inline bool foreground_is_stuck(const struct foreground *foreground, unsigned stream)
{
    return foreground->outputs[stream - STREAM_STDOUT].queue.size > 0;
}

/* Safe on a zeroed one. */
void foreground_close(struct foreground *foreground);
