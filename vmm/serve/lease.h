/* A front end's hold on one lasting sandbox: its keeper's process, and the way to call it. The
 * owner reads the fields after each round of the loop. */
#pragma once

#include "base/error.h"
#include "serve/conduit.h"
#include "serve/protocol.h"

#define LEASE_MAX_REASON 400

enum lease_state {
    LEASE_STARTING,
    LEASE_READY,
    LEASE_ENDING, /* it was asked to end */
    LEASE_ENDED,  /* its record is sealed, unless the keeper was lost */
};

struct lease {
    enum lease_state state;
    struct watch control, process;
    pid_t pid;       /* 0 once the keeper has been waited for */
    int64_t kill_at; /* when a keeper that should have gone is killed */
    json_t *facts;   /* its "ready" or "checked" notice, or NULL */
    json_t *ending;  /* its "ended" notice, or NULL */
    uint64_t record_bytes;
    char reason[LEASE_MAX_REASON]; /* why it ends, to follow "because" */
};

/* Starts `mvbox` as a keeper, with `variables` as its environment, and takes over `terms`. The
 * lease must not move. Call lease_close() also after a failure. */
bool lease_open(struct lease *lease, struct loop *loop, const char *mvbox, char *const *variables,
                json_t *terms, struct error *error);

/* Begins a call, and takes over `head`. Fails with ERROR_BUSY if the keeper cannot take it now. A
 * sandbox that is still starting answers later; one that has ended hangs up. */
bool lease_call(struct lease *lease, struct conduit *conduit, json_t *head, const void *data,
                size_t size, struct error *error);

/* Asks the sandbox to end. The first reason stands. */
void lease_end(struct lease *lease, bool timed_out, const char *reason);

/* Kills a keeper that is overdue. Returns when to call it again. */
int64_t lease_tick(struct lease *lease);

/* Runs the loop until the keeper has gone. */
void lease_wait(struct lease *lease);

/* Kills a keeper that is still there. Safe on a zeroed lease. */
void lease_close(struct lease *lease);
