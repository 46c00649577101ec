/* Which of the configuration's hosts are open at present. Only the main thread uses a scope. */
#pragma once

#include "gateway/policy.h"

struct scope {
    const struct config *config; /* the task's, or its setup's */
    struct rule *hosts;          /* NULL, or rules of which one must cover a target too */
    size_t host_count;
};

/* Carries out one of the broker's commands, which proto/gateway.h describes. `config` is the
 * task's. */
bool scope_change(struct scope *scope, const struct config *config, const char *command,
                  size_t size, struct error *error);

/* As policy_decide() and policy_find_host(), but no rule allows a host that has been closed. */
struct decision scope_decide(const struct scope *scope, const struct rule *target);
const struct allow_rule *scope_find_host(const struct scope *scope, const struct host *host);
