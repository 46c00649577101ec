/* The broker's side of the guest's witness: turns its records into events, in bounded number.
 * What is repeated or routine is counted. Each rule has a budget of its own, so that a flood of
 * one kind of event cannot crowd out another. */
#pragma once

#include "audit/judge/rules.h"
#include "proto/worker.h"

struct sandbox;

struct witness {
    bool has_reported;
    json_t *seen; /* what has been raised, with a bit for each of its rules; or NULL */
    uint64_t counters[WITNESS_COUNTERS], repeats, dropped;
    uint32_t raised[RULES], programs;
};

/* These take a MESSAGE_WITNESS, and a MESSAGE_LOOPBACK, which comes from the agent. */
void witness_on_report(struct sandbox *sandbox, const struct packet *packet);
void witness_on_port(struct sandbox *sandbox, uint16_t port);

/* Whether witness_sum_up() would have anything to say. Many cells touch no file. */
bool witness_has_news(const struct witness *witness);

/* Raises the sums of all since the last call, and renews the budgets. `whole` says that the
 * guest has handed over all that it saw, as it does before it reports a job's end. */
void witness_sum_up(struct sandbox *sandbox, bool whole);

void witness_close(struct witness *witness);
