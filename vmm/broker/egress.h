/* A sandbox's gateway, from the broker's side: starts it, and turns its reports into events. A
 * sandbox that may reach no host gets one only if it tries to. */
#pragma once

#include "base/loop.h"
#include "proto/gateway.h"

struct sandbox;
struct error;

struct egress {
    struct sandbox *sandbox;
    struct watch requests; /* the gateway's end of the worker's socket, until it is started */
    struct watch reports;
    pid_t pid;
    bool ready, ending, finished;
    char authority[sizeof((struct gateway_event){0}.text)];
    /* Each kind of event has a budget of its own, so that a flood of one hides no other. */
    uint64_t lookups, by_reason[REASON_COUNT], dropped;
};

/* Sets *worker_end to the socket for the worker. */
bool egress_open(struct egress *egress, struct sandbox *sandbox, int *worker_end,
                 struct error *error);

/* Call it once the worker runs. Starts the gateway if any host is allowed. */
bool egress_start(struct egress *egress, struct error *error);

/* Call it once the guest runs and the gateway is ready. Has the guest trust what it has to. */
bool egress_send_trust(struct egress *egress, struct error *error);

/* Ends every connection, and raises the events that are still due. Safe on a zeroed one, and
 * on one that is closed. */
void egress_close(struct egress *egress);
