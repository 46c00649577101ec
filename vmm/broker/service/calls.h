/* The calls of a sandbox's clients. Each is one request, on an rpc stream of its own, until it has
 * had its last message. Most start a job, or listen to one. */
#pragma once

#include "broker/sandbox.h"
#include "broker/save/store.h"
#include "proto/rpc.h"

struct call {
    struct call *next;
    struct calls *calls;
    struct rpc_stream stream;
    bool asked, answered;
    int64_t accept_at;         /* when to say that it is being worked on, or NEVER */
    struct job *job;           /* that it listens to, or NULL */
    struct exec *exec;         /* that it waits for, or NULL */
    int fds[CALL_MAX_FDS - 1]; /* that came with it, or -1 */
    bool stops, for_person;    /* it has asked to stop the sandbox, and waits for that */
    bool owns_job;             /* the job stops if this call's client goes */
};

/* A call that waits for the sandbox to be saved. */
struct save_request {
    struct call *call; /* or NULL */
    enum save_kind kind;
    json_t *summary;
    int64_t give_up_at;
    int64_t insist_at; /* when the jobs that are in the way are stopped, or NEVER */
};

/* Set `sandbox`, and zero the rest. */
struct calls {
    struct sandbox *sandbox;
    struct call *list;
    size_t count;
    struct exec *execs; /* oldest first */
    bool is_stopping;
    struct save_request save; /* while there is one, no further request is taken */
};

/* Takes over `fds`: a client's stream, and those that came with it. `owner` is the calls. */
void calls_add(void *owner, const int *fds, size_t count);

/* Acts on the requests that have arrived. */
void calls_take_requests(struct calls *calls);

/* Sends what is queued, and closes the calls that are over. Returns when to call it again. */
int64_t calls_flush(struct calls *calls);

/* Sends a call's last message, and takes over `fields`. */
void call_answer(struct call *call, json_t *fields);
void call_refuse(struct call *call, enum problem problem, const char *format, ...) PRINTF(3, 4);

/* The options for a job whose messages go to the calls that listen to it. */
struct job_options call_job_options(struct calls *calls, json_t *request);

/* Whether the broker holds all the bytes that it may. */
bool calls_are_backlogged(const struct calls *calls);
