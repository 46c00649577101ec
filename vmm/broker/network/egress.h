/* A sandbox's gateway, from the broker's side: starts it, and turns its reports into events. A
 * sandbox that may reach no host gets one only if it tries to. */
#pragma once

#include "base/loop.h"
#include "broker/record/egress_budget.h"

struct sandbox;
struct error;

struct egress {
    struct sandbox *sandbox;
    struct watch requests; /* the gateway's end of the worker's socket, until it is started */
    struct watch reports;
    int process; /* a pidfd, once it has started */
    bool started, ready, ending, finished;
    char authority[sizeof((struct gateway_event){0}.text)];
    uint32_t flushes_due; /* asked of the gateway, and not yet answered */
    uint64_t bytes_sent;  /* by its last answer to a flush */
    struct egress_budget budget;
};

/* Sets *worker_end to the socket for the worker. */
bool egress_open(struct egress *egress, struct sandbox *sandbox, int *worker_end,
                 struct error *error);

/* The same for a worker that runs already. Takes over the other end of its socket. */
void egress_adopt(struct egress *egress, struct sandbox *sandbox, int requests);

/* Call it once the worker runs. Starts the gateway if any host is allowed. */
bool egress_start(struct egress *egress, struct error *error);

/* Call it once the guest runs and the gateway is ready. Has the guest trust what it has to. */
bool egress_send_trust(struct egress *egress, struct error *error);

/* Call it when a job has ended, before its findings are taken. Raises the events for all that the
 * guest has asked for so far, and renews the budget. Connections stay open. */
void egress_settle(struct egress *egress);

/* Sends a command of proto/gateway.h, and raises the events up to its answer. False if there is no
 * answer. A gateway that has not started needs none. */
bool egress_command(struct egress *egress, const json_t *command);

/* Ends every connection, and raises the events that are still due. Safe on a zeroed one, and
 * on one that is closed. */
void egress_close(struct egress *egress);
