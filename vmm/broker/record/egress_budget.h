/* Bounds how many of the gateway's events one job can add to a record.
 *
 * Events that the judge weighs differently never share a quota. An event is therefore dropped
 * only after others that count as much against the job, and a flood cannot improve a verdict. */
#pragma once

#include "base/json.h"
#include "proto/gateway.h"

#define EGRESS_QUOTA 10000

enum egress_quota {
    QUOTA_ALLOWED_LOOKUPS,
    QUOTA_OTHER_LOOKUPS,
    QUOTA_OPENED,
    QUOTA_SECRET_USES,
    QUOTA_SECRET_FILES,
    QUOTA_OUTCOMES, /* one for each gateway_reason; REASON_NONE is an allowed connection */
    QUOTAS = QUOTA_OUTCOMES + REASON_COUNT,
};

/* A zeroed budget is unspent. */
struct egress_budget {
    struct {
        uint64_t events;
        json_t *targets; /* an object whose keys are the HOST:PORT seen so far, or NULL */
    } quotas[QUOTAS];
    uint64_t dropped;
};

/* Returns whether to record `event`, whose reason must be valid and whose strings terminated.
 * Each quota admits its first EGRESS_QUOTA events, and also the first event of each of its first
 * EGRESS_QUOTA hosts and ports, so that many connections to one host do not hide another. */
bool egress_budget_spend(struct egress_budget *budget, const struct gateway_event *event);

/* Frees and zeroes the budget. Returns how many events it had refused. */
uint64_t egress_budget_renew(struct egress_budget *budget);
