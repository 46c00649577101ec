/* A process in the guest, as the broker sees it: a program, a builtin or a cell runner, with its
 * pipes. It works for one job at a time, and what it sends in between is dropped. The guest decides
 * what comes, in what order, and whether it comes at all. */
#pragma once

#include "base/matcher.h"
#include "broker/guest.h"

struct job;

/* Bytes on their way into one of its pipes. */
struct process_input {
    struct watch pipe;
    struct buffer queue;
    bool closing; /* once the queue is empty */
};

struct process_output {
    struct process *process;
    struct watch pipe;
    uint64_t position;
    struct match_state match_state;
};

struct process {
    struct process *next;
    struct sandbox *sandbox;
    struct job *job;         /* or NULL */
    struct process **holder; /* or NULL: is cleared when the process has gone */
    struct operation operation;
    struct process_input input, requests;
    struct process_output outputs[2];
    bool held; /* its outputs wait until its job has been announced */

    /* Parts are held until FRAME_MARK arrives, so that a violation can still withhold them. */
    struct buffer parts;    /* each a struct held_part, its bytes and a terminator */
    size_t missing;         /* of the last part's bytes */
    size_t whole, marked;   /* how many bytes of `parts` are whole parts, and have had their mark */
    struct frame_mark mark; /* of the part that is being passed on */

    bool has_terminal, parts_ended, parts_cut_short, exited, killed;
    struct frame_exited exit;
    int64_t deadline; /* for its outputs to end, once it has exited */
};

/* Starts it with `request`, which is emptied. If that `is_last`, the stream of requests ends after
 * it. NULL with an error. */
struct process *process_start(struct sandbox *sandbox, struct buffer *request, bool is_last,
                              struct frame_execute how, struct error *error);

/* The same for one that a saved guest has, under that number. */
struct process *process_resume(struct sandbox *sandbox, uint32_t operation,
                               struct frame_execute how, struct error *error);

void process_on_exit(struct process *process, struct frame_exited exit);
void process_signal(struct process *process, int number);
void process_resize(struct process *process, struct terminal_size size);
void process_kill(struct process *process);

/* Has the guest keep a cell runner for a snapshot. */
bool process_park(struct process *process, int64_t deadline, struct error *error);

/* Queues bytes, and empties `data`. They are dropped if the reader has gone. */
void process_write(struct process_input *input, struct buffer *data);
void process_close_input(struct process_input *input);

/* Passes parts on to the jobs, and frees the processes that have ended. Returns when to call it
 * again. */
int64_t processes_advance(struct sandbox *sandbox);

/* Decides which outputs to read in the next round. */
void processes_pace(struct sandbox *sandbox);

/* For a guest that is paused: reads all the output that has come, and ends the jobs that are over.
 */
void processes_drain(struct sandbox *sandbox);

/* Frees one that is in no list. */
void process_free(struct process *process);
