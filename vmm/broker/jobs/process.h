/* An execution under EXECUTE_LASTING: a builtin, or a cell runner. It works for one job at a time;
 * what it says in between is dropped. The guest decides what comes, in what order, and whether it
 * comes at all. */
#pragma once

#include "broker/jobs/keeper.h"

/* Bytes on their way into one of its pipes. */
struct feed {
    struct watch pipe;
    struct buffer queue;
    bool closing; /* once the queue is empty */
};

struct outflow {
    struct process *process;
    struct watch pipe;
    uint64_t position;
    struct match_state match_state;
};

struct process {
    struct process *next;
    struct keeper *keeper;
    struct job *job;         /* or NULL */
    struct process **holder; /* or NULL: is cleared when it has gone */
    struct operation operation;
    struct feed input, requests;
    struct outflow outputs[2];
    bool held; /* its outputs wait until the job has announced them */

    /* Parts wait for the mark that follows them, and so for the witness. */
    struct buffer parts;
    size_t missing;       /* of the last one's bytes */
    size_t whole, marked; /* how many bytes of `parts` are whole parts, and have had their mark */
    struct frame_mark mark;

    bool parts_ended, exited, killed;
    struct frame_exited exit;
    int64_t deadline; /* for the rest of its end, once that has begun */
};

/* Starts it with `request`, which is emptied. NULL with an error. */
struct process *process_start(struct keeper *keeper, struct buffer *request, uint32_t flags,
                              struct error *error);

void process_signal(struct process *process, int number);
void process_kill(struct process *process);

/* Queues bytes, and empties `data`. They are dropped if the reader has gone. */
void feed_move(struct feed *feed, struct buffer *data);
void feed_end(struct feed *feed);

/* Passes parts on to the jobs, and frees what has ended. Returns when to call it again. */
int64_t processes_advance(struct keeper *keeper);

/* Decides which outputs to read in the next round. */
void processes_pace(struct keeper *keeper);

/* Reads none until the next processes_pace(): for a wait in which nothing heeds the clients' pace.
 */
void processes_pause(struct keeper *keeper);

/* The plan's variables, unless `keeper` is NULL, and then those of an object of strings. The list
 * is one allocation. */
char **process_environment(const struct keeper *keeper, const json_t *object);
