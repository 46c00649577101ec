/* The state that all connections share, and the messages to the broker and the worker.
 *
 * The main thread admits connections, and each then runs on a thread of its own. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "gateway/scope.h"
#include "gateway/tls.h"

struct gateway {
    struct config config;
    struct scope scope;
    struct tls tls;              /* zeroed unless some host needs its TLS terminated */
    _Atomic uint64_t bytes_sent; /* by the guest, over all connections */

    pthread_mutex_t lock; /* guards `connections`, and the `reported` of each */
    struct connection *connections;
    _Atomic uint64_t connection_count;

    /* The rate limit's token bucket. Only the main thread uses it. */
    double tokens;
    int64_t refill_time;
};

/* Any thread may call these. Both block while the receiver's socket is full. gateway_answer() gives
 * up when the broker tells the gateway to end. */
void gateway_report(const struct gateway_event *event);
void gateway_answer(uint32_t connection, enum gateway_outcome outcome);
