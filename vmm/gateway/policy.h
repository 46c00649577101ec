/* What the configuration permits. Nothing here touches the network.
 *
 * A target is where the guest asked to go: a rule of one host and one port. */
#pragma once

#include "gateway/config.h"

struct verdict {
    const struct allowance *allowance; /* the first that covers the target; NULL denies it */
    bool narrowed;                     /* to some methods or paths */
    bool bound;                        /* to a secret */
};

struct verdict policy_judge(const struct config *config, const struct rule *target);

/* The first allowance that covers `host` on any port, or NULL. */
const struct allowance *policy_find_host(const struct config *config, const struct host *host);

/* Whether an address that the guest or a name server gave may be connected to. One that is
 * not public needs a rule for itself, or for a network within its own special range: so
 * 10.0.0.0/8 opens what it says, and 0.0.0.0/0 opens only the public internet. */
bool policy_permits_address(const struct config *config, const struct host *address, uint16_t port);

/* Whether a narrowed target takes this request. `path` may have a query. */
bool policy_permits_request(const struct config *config, const struct rule *target,
                            const char *method, const char *path);

/* Whether any target needs its TLS terminated. */
bool policy_needs_tls(const struct config *config);
