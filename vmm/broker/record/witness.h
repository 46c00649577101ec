/* The broker's side of the guest's witness: turns its records into events, in bounded number.
 * What is repeated or routine is counted. Each rule has a budget of its own, so that a flood of
 * one kind of event cannot crowd out another. */
#pragma once

#include "audit/judge/rules.h"
#include "proto/worker.h"

struct sandbox;

/* Set `sandbox`, and zero the rest. */
struct witness {
    struct sandbox *sandbox;
    bool heard;
    json_t *seen; /* what has been raised, or NULL */
    uint64_t counters[WITNESS_COUNTERS], repeats, dropped;
    uint32_t raised[RULES], programs;
};

/* Takes a MESSAGE_WITNESS. False if it is malformed. */
bool witness_hear(struct witness *witness, const struct packet *packet);

/* Takes a MESSAGE_LOOPBACK, which comes from the agent. */
void witness_hear_port(struct witness *witness, uint16_t port);

/* Raises the sums of all since the last call, and renews the budgets. `whole` says that the
 * guest has handed over all that it saw, as it does before it reports an execution's end. */
void witness_sum_up(struct witness *witness, bool whole);

void witness_close(struct witness *witness);
