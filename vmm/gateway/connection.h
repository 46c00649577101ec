/* One connection of the guest: its state, and the one event that it leads to. */
#pragma once

#include "gateway/gateway.h"
#include "gateway/policy.h"
#include "gateway/stream.h"

struct connection {
    struct gateway *gateway;
    const struct config *config;
    struct connection *next;
    uint32_t number;
    struct rule target; /* one host, on one port */
    struct verdict verdict;
    struct stream guest, server;
    uint64_t charged;     /* how much of what the guest sent has been counted against the limit */
    struct buffer recent; /* the end of what it sent, in which a placeholder may have begun */
    struct match_state match_state; /* and the same for a decoy */
    bool reported;

    enum gateway_reason reason; /* why it was denied, if it was */
    char text[400];             /* more on that, or how it failed */
};

/* Each of these is false, and the connection must then end. A denial outranks a
 * failure. The text reaches logs and the guest, so nothing in it may come from the server. */
bool connection_deny(struct connection *connection, enum gateway_reason reason, const char *format,
                     ...) PRINTF(3, 4);
bool connection_fail(struct connection *connection, const char *format, ...) PRINTF(2, 3);

/* Waits for both streams as stream_wait() does, and denies a guest that has sent too much.
 * Reading from the guest in any other way would go round that limit. */
bool connection_wait(struct connection *connection, int64_t deadline);

/* Denies unless `name`, which the guest gave as its `what`, is the host that was allowed. */
bool connection_check_name(struct connection *connection, const char *what,
                           const struct host *name);

/* Sends GATEWAY_EVENT_OPENED. */
void connection_report_opened(struct connection *connection);

/* Sends the event, unless that has been done. The caller holds the gateway's lock. Another
 * thread than the connection's own may do so, with no reason and its own text. */
void connection_report(struct connection *connection, enum gateway_reason reason, const char *text);
