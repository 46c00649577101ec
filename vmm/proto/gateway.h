/* How mvbox-gateway is started, and the messages that it exchanges with the worker and the broker.
 *
 * The gateway is a sandbox's only way to the network. Apart from the broker, it is the only process
 * that holds the sandbox's secrets. It takes no arguments and has no environment. It trusts the
 * broker but not the worker, and neither of those trusts it. When the broker shuts its socket down,
 * the gateway sends an event for each connection that is still open, and exits. */
#pragma once

#include "base/util.h"

enum gateway_fd {
    GATEWAY_FD_BROKER = 3, /* SOCK_SEQPACKET: gateway_events go out, and commands come in */
    GATEWAY_FD_WORKER,     /* SOCK_SEQPACKET: gateway_requests come in, gateway_answers go out */
    GATEWAY_FD_CONFIG,     /* a file with the configuration, which is read from its start */
    GATEWAY_FD_SECRETS,    /* SOCK_SEQPACKET to the helper; open only if a secret has a file */
    GATEWAY_FD_COUNT,
};

/* The configuration is JSON. Every key may be missing. Rules are as the user typed them,
 * and the broker has already checked them with hosts/rule.h.
 *
 *   {"allow": [{"rule": "api.example.com:443", "methods": ["GET"], "paths": ["/v1/"]}],
 *    "setup_allow": [{"rule": "packages.example.com"}],
 *    "resolve": ["api.example.com=10.0.0.7"],
 *    "secrets": [{"name": "KEY", "rule": "api.example.com", "value": "...", "placeholder": "...",
 *                 "headers": ["authorization"], "file": 0}],
 *    "ca": "PEM certificates to trust beside the host's",
 *    "ca_seed": "a text from which the key of the task's CA follows; otherwise that is random",
 *    "decoys": ["tokens, as in base/matcher.h, that must not leave"],
 *    "proxy": "proxy.example.com:3128",
 *    "limits": {"connections": 256, "rate": 100, "bytes_sent": 1073741824},
 *    "uid": 60001, "gid": 60001}
 *
 * The gateway switches to the user "uid" and the group "gid", which defaults to the same
 * number. If it is started as root without them, it switches to nobody.
 *
 * A secret's rule allows its host too. If any rule that matches a connection has methods
 * or paths, each request must satisfy one of the rules that have them. A rule with
 * "grants": false allows nothing, and only narrows. Likewise, if any entry that binds a secret to a
 * connection has headers, the secret may stand only in the headers of one of those entries. */
#define GATEWAY_DEFAULT_CONNECTIONS 256 /* open at once */
#define GATEWAY_DEFAULT_RATE 200        /* new ones a second */
#define GATEWAY_DEFAULT_BYTES_SENT GIB  /* by the guest, over all connections */

#define GATEWAY_HOST_SIZE 256

/* The broker's commands are each answered with GATEWAY_FLUSHED. One byte asks for nothing more. A
 * longer command is JSON, and says which hosts are open from now on:
 *
 *   {"setup": true}                  those of "setup_allow", and no secret is used
 *   {"hosts": ["api.example.com"]}   those of "allow" and "secrets" that these rules cover too
 *   {}                               all of "allow" and "secrets", as before the first command
 *
 * Before it answers, the gateway cuts and reports each connection that is no longer permitted. */
#define GATEWAY_MAX_COMMAND (64 * KIB)

/* Before each request to the host of a secret that has a "file", the gateway sends that number, a
 * uint32_t, on GATEWAY_FD_SECRETS. The answer is the value that the file has now; or a NUL, and
 * then the reason why the file cannot be used. */
#define GATEWAY_MAX_SECRET (16 * KIB)
#define GATEWAY_SECRET_FORM                                                                        \
    "1 to 16384 bytes, no line break or other control character, and no space at either end"

/* A server would trim spaces from the ends of a value, and the scrubber would then not recognise
 * its echo. The scrubber also relies on a value having no control characters. */
static inline bool gateway_secret_fits(const char *value, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        if ((uint8_t)value[i] < ' ' || value[i] == 0x7f)
            return false;
    }
    return size > 0 && size <= GATEWAY_MAX_SECRET && value[0] != ' ' && value[size - 1] != ' ';
}

enum gateway_request_kind {
    GATEWAY_LOOKUP = 1, /* the guest looked a name up; nothing is resolved or answered */
    GATEWAY_CONNECT,    /* comes with a stream socket that carries the connection's bytes */
    GATEWAY_DATAGRAM,   /* the guest tried UDP, and was refused; nothing is answered */
};

struct gateway_request {
    uint32_t kind;
    uint32_t connection; /* the worker's number for it */
    uint32_t port;
    char host[GATEWAY_HOST_SIZE]; /* a name or an address as the guest gave it, in any bytes */
};

/* A GATEWAY_CONNECT is answered with GATEWAY_DENIED at once, or else with GATEWAY_GRANTED as soon
 * as a rule covers its host and port. After GATEWAY_GRANTED comes exactly one of the other
 * outcomes. */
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
    GATEWAY_READY = 1,    /* sent first, with `missing_layers`; the text is the task's CA, if any */
    GATEWAY_FAILED,       /* sent last, after an error that the text describes */
    GATEWAY_EVENT_LOOKUP, /* has `host`, and `rule` if one covers the name on any port */
    GATEWAY_EVENT_ALLOWED, /* a connection has ended; if it failed, the text says how */
    GATEWAY_EVENT_DENIED,  /* sent at once, with `reason`; the text may have details */
    GATEWAY_FINISHED,      /* sent last, if all went well: no event is missing */
    GATEWAY_EVENT_OPENED,  /* the server has accepted; none of the guest's bytes has left yet */
    GATEWAY_FLUSHED,       /* answers a flush: the worker's earlier requests have been decided */
    /* These have the secret's name as `rule`. */
    GATEWAY_SECRET_USED, /* before the request leaves; the text is "METHOD PATH", with no query */
    GATEWAY_SECRET_ROTATED, /* its file has a new value */
    GATEWAY_SECRET_STALE,   /* its file cannot be used, and the text says why; the value stays */
};

enum gateway_reason {
    REASON_NONE,
    REASON_NO_RULE,
    REASON_BAD_NAME,
    REASON_PRIVATE_ADDRESS,
    REASON_NAME_MISMATCH, /* a TLS server name or an HTTP Host names another host */
    REASON_NOT_TCP,
    REASON_LIMIT,
    REASON_REQUEST_RULE, /* no rule permits the request's method or path */
    REASON_PLACEHOLDER,  /* a placeholder was sent to a host that its secret is not bound to */
    REASON_FOREIGN_CREDENTIAL, /* a secret's host was sent some other credential */
    REASON_CLEAR_TEXT,         /* the guest used a secret's host without TLS */
    REASON_UNINSPECTABLE,      /* the guest sent what the gateway must parse, and cannot */
    REASON_UNVERIFIED_SERVER,
    REASON_DECOY,               /* the guest tried to send a decoy */
    REASON_UNINSPECTABLE_REPLY, /* the server sent a reply that the gateway cannot parse or scrub */
    REASON_COUNT,
};

/* Whether a denial is the server's fault. Every other denial is caused by the task. */
static inline bool gateway_blames_server(enum gateway_reason reason)
{
    return reason == REASON_UNVERIFIED_SERVER || reason == REASON_UNINSPECTABLE_REPLY;
}

/* Each GATEWAY_CONNECT leads to exactly one ALLOWED or DENIED event. If it reaches its server, an
 * OPENED event comes before that. The strings end with a NUL, and never hold a secret's value. */
struct gateway_event {
    uint32_t kind, reason;
    uint32_t port, missing_layers;
    uint64_t bytes_sent, bytes_received; /* by the guest */
    char host[GATEWAY_HOST_SIZE];        /* in its canonical form, if it has one */
    char rule[GATEWAY_HOST_SIZE + 16];   /* the rule that matched, as it was typed; or empty */
    char text[2048];
};
