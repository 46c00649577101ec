/* What all connections share, and the way to the broker and the worker.
 *
 * The main thread admits connections, and each then has a thread of its own. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "gateway/config.h"
#include "gateway/tls.h"

struct gateway {
    struct config config;
    struct tls tls; /* zeroed unless the policy needs it */
    _Atomic uint64_t bytes_sent;

    pthread_mutex_t lock; /* of the list, and of the `reported` of its members */
    struct connection *connections;
    _Atomic uint64_t connection_count;

    /* The main thread's: how many connections the rate still allows, and when that was. */
    double credit;
    int64_t credit_time;
};

/* Any thread may call these. They wait for a slow reader; the wait for the worker ends when
 * the broker says to end. */
void gateway_report(const struct gateway_event *event);
void gateway_answer(uint32_t connection, enum gateway_outcome outcome);
