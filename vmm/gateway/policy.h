/* Decides what the configuration permits. Nothing here touches the network.
 *
 * A target is where the guest asked to connect: a `struct rule` with one host and one port. */
#pragma once

#include "gateway/config.h"

struct decision {
    const struct allow_rule *allow_rule; /* the first that allows the target; NULL if none does */
    bool narrowed;                       /* a rule limits the methods or paths of its requests */
    bool has_secret;                     /* a secret is bound to the target */
};

struct decision policy_decide(const struct config *config, const struct rule *target);

/* Returns the first rule that allows `host` on any port, or NULL. */
const struct allow_rule *policy_find_host(const struct config *config, const struct host *host);

/* Whether an address that the guest or a name server gave may be connected to. One that is
 * not public needs a rule for itself, or for a network within its own special range: so
 * 10.0.0.0/8 opens what it says, and 0.0.0.0/0 opens only the public internet. */
bool policy_permits_address(const struct config *config, const struct host *address, uint16_t port);

/* Whether a request to a narrowed target satisfies one of the rules that narrow it. `path` may have
 * a query. */
bool policy_permits_request(const struct config *config, const struct rule *target,
                            const char *method, const char *path);

/* Whether any target needs its TLS terminated. */
bool policy_needs_tls(const struct config *config);
