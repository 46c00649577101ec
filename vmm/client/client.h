/* A front end's handle on one sandbox: its broker's process, and the way to call it. The owner
 * reads the fields after each round of the loop. */
#pragma once

#include "client/launcher.h"
#include "proto/broker.h"
#include "proto/rpc.h"

#define CLIENT_MAX_REASON 400

enum client_state {
    CLIENT_STARTING,
    CLIENT_READY,
    CLIENT_ENDING, /* it was asked to end */
    CLIENT_ENDED,  /* its record is sealed, unless the broker was lost */
};

struct client {
    enum client_state state;
    struct watch control, process;
    pid_t pid;       /* 0 once the broker has been waited for */
    int64_t kill_at; /* when a broker that should have gone is killed */
    json_t *info;    /* its "ready" message, or NULL */
    json_t *ending;  /* its "ended" message, or NULL */
    json_t *saves;   /* the list that it was asked for, or NULL */
    uint64_t record_bytes;
    bool has_violation;             /* its verdict so far, or its last one, is "violation" */
    char reason[CLIENT_MAX_REASON]; /* why it ends, in words that can follow "because" */
};

/* Has the launcher start a broker with that profile. `request` is the text for BROKER_FD_REQUEST,
 * or NULL if the client chooses nothing. The client must not move. Call client_close() also after a
 * failure. */
bool client_open(struct client *client, struct loop *loop, struct launcher *launcher,
                 uint32_t profile, const struct buffer *request, struct error *error);

/* Begins a call, and takes over `head`. Fails with ERROR_BUSY if the broker cannot take it now. A
 * sandbox that is still starting answers later; one that has ended hangs up. On a fiber it
 * may pause before it touches `client` or `stream`. */
bool client_call(struct client *client, struct rpc_stream *stream, json_t *head, const void *data,
                 size_t size, struct error *error);

/* Asks the sandbox to end. The first reason stands. */
void client_end(struct client *client, bool timed_out, const char *reason);

/* Kills a broker that is overdue. Returns when to call it again. */
int64_t client_tick(struct client *client);

/* Runs the loop until the broker has gone. */
void client_wait(struct client *client);

/* Kills a broker that is still there. Safe on a zeroed client. */
void client_close(struct client *client);
