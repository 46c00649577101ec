/* The state of one of the guest's connections, and the events that report it. */
#pragma once

#include "gateway/gateway.h"
#include "gateway/policy.h"
#include "gateway/stream.h"

struct connection {
    struct gateway *gateway;
    const struct config *config;
    struct connection *next;
    uint32_t number;    /* given by the worker */
    struct rule target; /* the host and port that the guest asked for */
    struct decision decision;
    struct stream guest, server;
    uint64_t counted;     /* how many of the guest's bytes have been added to gateway->bytes_sent */
    struct buffer recent; /* the guest's last bytes, where a placeholder may have begun */
    struct match_state match_state; /* of the search for decoys in the guest's bytes */
    bool reported;                  /* its ALLOWED or DENIED event has been sent */
    _Atomic bool is_cut;            /* its host has been closed since it was admitted */

    enum gateway_reason reason; /* why it was denied, if it was */
    char text[400];             /* the details of the denial or the failure */
};

/* Both return false, and the connection must then end. A denial is reported at once, and replaces
 * an earlier failure. The text reaches the record and the guest, so it must hold nothing that came
 * from the server. */
bool connection_deny(struct connection *connection, enum gateway_reason reason, const char *format,
                     ...) PRINTF(3, 4);
bool connection_fail(struct connection *connection, const char *format, ...) PRINTF(2, 3);

/* Waits for both streams as stream_wait() does, and denies the connection if the guest has sent too
 * much. Every byte that is forwarded from the guest must be read this way, or it would escape that
 * limit. */
bool connection_wait(struct connection *connection, int64_t deadline);

/* Denies the connection unless `name` is the host that was allowed. `what` says where the guest
 * gave the name, such as "TLS server name". */
bool connection_check_name(struct connection *connection, const char *what,
                           const struct host *name);

/* Sends GATEWAY_EVENT_OPENED. */
void connection_report_opened(struct connection *connection);

/* Sends one of the events about a secret. Returns false, and sends none, if the connection has been
 * cut. */
bool connection_report_secret(struct connection *connection, enum gateway_event_kind kind,
                              const struct secret *secret, const char *text);

/* Sends GATEWAY_EVENT_ALLOWED, or GATEWAY_EVENT_DENIED if there is a reason, unless one of them has
 * been sent already. The caller holds the gateway's lock. Another thread may call it too, but must
 * not pass connection->text, which the connection's own thread may be writing. */
void connection_report(struct connection *connection, enum gateway_reason reason, const char *text);
