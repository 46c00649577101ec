/* The task's network, which has no device: a resolver that makes addresses up, and a trap on
 * the calls that name an address. A connection that the host grants is made over loopback to
 * the agent, which carries its bytes. None of this is a defence: what gets past the trap finds
 * no route. */
#pragma once

#include "guest/network/dns.h"
#include "proto/link.h"

struct network {
    struct link *link;
    struct loop *loop;
    struct dns dns;
    struct watch resolver, calls;
    struct connection *connections; /* those that wait for their final FRAME_OUTCOME */
    size_t connection_count;
    uint32_t last_operation;
    uint16_t last_port; /* the loopback port that the task tried last */
};

/* Brings up loopback, and starts to answer lookups and mvbox-call. */
bool network_open(struct network *network, struct error *error);

/* Serves the notifications of an execution's filter, and owns `listener`. */
void network_trap(struct network *network, int listener);

void network_on_outcome(struct network *network, uint32_t operation, enum outcome outcome);

/* Fails the connections that wait for a host which is gone. */
void network_abandon(struct network *network);

/* Call it when a job or a cell ends. Reports the lookups that it has left unanswered. */
void network_drain(struct network *network);

/* Handles expired timers, and returns the time at which to call it again. */
int64_t network_tick(struct network *network);
