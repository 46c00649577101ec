/* How mvbox-gateway is started, and what passes between it, the worker and the broker.
 *
 * The gateway is a sandbox's only way to the network, and the only process that holds its
 * secrets besides the broker. It takes no arguments and has no environment. It trusts the
 * broker; it does not trust the worker, and neither of them trusts it. It ends when the
 * broker's socket is shut down, after an event for each connection that was still open. */
#pragma once

#include "base/util.h"

enum gateway_fd {
    GATEWAY_FD_BROKER = 3, /* SOCK_SEQPACKET: gateway_events go out; a byte asks for a flush */
    GATEWAY_FD_WORKER,     /* SOCK_SEQPACKET: gateway_requests come in, gateway_answers go out */
    GATEWAY_FD_CONFIG,     /* a file to read from its start, and to close */
    GATEWAY_FD_COUNT,
};

/* The configuration is JSON. Every key may be missing. Texts are as the user typed them,
 * and the broker has checked them with rule.h.
 *
 *   {"allow": [{"rule": "api.example.com:443", "methods": ["GET"], "paths": ["/v1/"]}],
 *    "resolve": ["api.example.com=10.0.0.7"],
 *    "secrets": [{"name": "KEY", "rule": "api.example.com", "value": "...", "placeholder": "..."}],
 *    "ca": "PEM certificates to trust beside the host's",
 *    "decoys": ["tokens, as in base/matcher.h, that must not leave"],
 *    "proxy": "proxy.example.com:3128",
 *    "limits": {"connections": 256, "rate": 100, "bytes_sent": 1073741824},
 *    "uid": 60001, "gid": 60001}
 *
 * The gateway becomes "uid", and "gid" or else the same number; started as root without
 * them, it becomes nobody.
 *
 * A secret's rule allows its host too. If any rule that matches a connection has methods
 * or paths, each request must satisfy one of the rules that have them. A rule with
 * "grants": false allows nothing, and only narrows. */
#define GATEWAY_DEFAULT_CONNECTIONS 256 /* open at once */
#define GATEWAY_DEFAULT_RATE 200        /* new ones a second */
#define GATEWAY_DEFAULT_BYTES_SENT GIB  /* by the guest, over all connections */

#define GATEWAY_HOST_SIZE 256

enum gateway_request_kind {
    GATEWAY_LOOKUP = 1, /* the guest looked a name up; it needs no answer, and resolves nothing */
    GATEWAY_CONNECT,    /* comes with a stream socket that carries the connection's bytes */
    GATEWAY_DATAGRAM,   /* the guest tried UDP, and was refused; it needs no answer */
};

struct gateway_request {
    uint32_t kind;
    uint32_t connection; /* the worker's number for it */
    uint32_t port;
    char host[GATEWAY_HOST_SIZE]; /* a name or an address, as the guest gave it; any bytes */
};

/* A connection gets GATEWAY_GRANTED as soon as a rule covers its name and port, and then one
 * more answer; or a refusal straight away. */
enum gateway_outcome {
    GATEWAY_GRANTED = 1,
    GATEWAY_CONNECTED,
    GATEWAY_DENIED,      /* by policy, or by a limit */
    GATEWAY_REFUSED,     /* by the server */
    GATEWAY_UNREACHABLE, /* the name did not resolve, or there was no answer in time */
};

struct gateway_answer {
    uint32_t connection;
    uint32_t outcome;
};

enum gateway_event_kind {
    GATEWAY_READY = 1,     /* the first: `missing_layers`; the text is the task's CA, or empty */
    GATEWAY_FAILED,        /* the last: the text says why it cannot go on */
    GATEWAY_EVENT_LOOKUP,  /* `host`, and `rule` if one covers the name on any port */
    GATEWAY_EVENT_ALLOWED, /* a connection has ended; the text is empty, or says how it failed */
    GATEWAY_EVENT_DENIED,  /* at once: `reason`; the text may say more */
    GATEWAY_FINISHED,      /* the last, if all went well: no event is missing */
    GATEWAY_EVENT_OPENED,  /* the server has accepted, and no byte of the guest's has reached it */
    GATEWAY_FLUSHED,       /* answers a flush: the worker's earlier requests have been decided */
};

enum gateway_reason {
    REASON_NONE,
    REASON_NO_RULE,
    REASON_BAD_NAME,
    REASON_PRIVATE_ADDRESS,
    REASON_NAME_MISMATCH, /* of a TLS server name or an HTTP Host */
    REASON_NOT_TCP,
    REASON_LIMIT,
    REASON_REQUEST_RULE, /* its method or path */
    REASON_PLACEHOLDER,  /* on its way to a host that its secret is not bound to */
    REASON_FOREIGN_CREDENTIAL,
    REASON_CLEAR_TEXT,    /* a secret's host was spoken to without TLS */
    REASON_UNINSPECTABLE, /* the guest sent what the gateway must parse, and cannot */
    REASON_UNVERIFIED_SERVER,
    REASON_DECOY, /* in what the guest sent */
    REASON_UNINSPECTABLE_REPLY,
    REASON_COUNT,
};

/* Whether a denial is the server's fault. Every other denial is caused by the task. */
static inline bool gateway_blames_server(enum gateway_reason reason)
{
    return reason == REASON_UNVERIFIED_SERVER || reason == REASON_UNINSPECTABLE_REPLY;
}

/* Each GATEWAY_CONNECT leads to exactly one ALLOWED or DENIED event, but a connection that
 * is refused several requests may have a DENIED for each. Strings are terminated, and never
 * hold a secret's value. */
struct gateway_event {
    uint32_t kind, reason;
    uint32_t port, missing_layers;
    uint64_t bytes_sent, bytes_received; /* by the guest */
    char host[GATEWAY_HOST_SIZE];        /* in its canonical form, if it has one */
    char rule[GATEWAY_HOST_SIZE + 16];   /* that matched, as typed; or empty */
    char text[2048];
};
