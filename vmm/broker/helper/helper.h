/* The broker's side of its helper. The helper is forked before any code of the task's has run, and
 * reads nothing from a guest or a client. It alone holds the signing key and starts programs, and
 * it outlives the broker for as long as it takes to clean up. proto/helper.h has the requests. */
#pragma once

#include "proto/helper.h"
#include "proto/worker.h"

struct sandbox;

struct helper {
    pid_t pid; /* 0 until it has been started */
    int socket;
    bool has_lent_out;
};

/* Also wipes the secrets' values from this process. */
bool helper_start(struct sandbox *sandbox, struct error *error);

/* What goes with a request, and what comes back. */
struct helper_call {
    const void *data;
    size_t size;
    int fds[STREAM_COUNT]; /* those to send are borrowed, and are replaced by those received */
    size_t fd_count;
    struct helper_reply reply;
};

/* Waits for the answer. */
bool helper_ask(struct sandbox *sandbox, enum helper_request request, struct helper_call *call,
                struct error *error);

/* Starts a tool or an alert with `input` as its stdin. Returns the socket for its ending, or -1. */
int helper_run(struct sandbox *sandbox, enum helper_request request, const char *name,
               const struct buffer *input, int output, struct error *error);

/* The same with a descriptor as its stdin. */
int helper_run_on(struct sandbox *sandbox, enum helper_request request, const char *name, int input,
                  int output, struct error *error);

/* For a broker that is root. Replaces *uid and *gid by those that can write in --out. */
bool helper_lend_out(struct sandbox *sandbox, uint32_t *uid, uint32_t *gid, struct error *error);
bool helper_reclaim_out(struct sandbox *sandbox, struct error *error);

/* For a sandbox that may be saved. Call it before any code of the task's has run. */
bool helper_hold_snapshot(struct sandbox *sandbox, struct error *error);

/* Lets the helper clean up and end, and does not wait for that. Safe on a zeroed one. */
void helper_release(struct helper *helper);
