#include "broker/record/egress_budget.h"

#include <stdio.h>

static enum egress_quota quota_of(const struct gateway_event *event)
{
    if (event->kind == GATEWAY_EVENT_LOOKUP)
        return *event->rule ? QUOTA_ALLOWED_LOOKUPS : QUOTA_OTHER_LOOKUPS;
    if (event->kind >= GATEWAY_SECRET_USED)
        return event->kind == GATEWAY_SECRET_USED ? QUOTA_SECRET_USES : QUOTA_SECRET_FILES;
    return event->kind == GATEWAY_EVENT_OPENED ? QUOTA_OPENED : QUOTA_OUTCOMES + event->reason;
}

/* Returns false if the event's host and port were there already, or if there is no room. */
static bool add_target(json_t **targets, const struct gateway_event *event)
{
    char target[GATEWAY_HOST_SIZE + 16];
    snprintf(target, sizeof target, "%s:%u", event->host, event->port);
    if (!*targets)
        *targets = must(json_object());
    return json_object_size(*targets) < EGRESS_QUOTA && !json_object_get(*targets, target) &&
           json_object_set_new_nocheck(*targets, target, json_null()) == 0;
}

bool egress_budget_spend(struct egress_budget *budget, const struct gateway_event *event)
{
    enum egress_quota quota = quota_of(event);
    bool is_new = add_target(&budget->quotas[quota].targets, event);
    bool admitted = ++budget->quotas[quota].events <= EGRESS_QUOTA || is_new;
    budget->dropped += !admitted;
    return admitted;
}

uint64_t egress_budget_renew(struct egress_budget *budget)
{
    uint64_t dropped = budget->dropped;
    for (size_t i = 0; i < COUNT(budget->quotas); i++)
        json_decref(budget->quotas[i].targets);
    *budget = (struct egress_budget){0};
    return dropped;
}
