/* Holds each tenant to max-records. Brokers report the size of their records as these grow. Only a
 * recount of all records shows what "mvbox audit prune" has removed, so there is one before the
 * quota refuses or ends anything. It runs on a fiber, between the rounds of the loop. */
#pragma once

#include "e2b/sandboxes.h"

/* Takes the totals that the last server on this home has left, so that a tenant's first sandbox
 * need not wait for the first recount. Call it before the server is confined. */
void record_quota_open(struct sandboxes *sandboxes);

/* What the tenant's records take, with those of its running and paused sandboxes. */
uint64_t record_quota_used(const struct sandboxes *sandboxes, const struct tenant *tenant);

/* Whether a decision about the tenant must wait for a recount. This starts one if it is due. */
bool record_quota_is_pending(struct sandboxes *sandboxes, const struct tenant *tenant);

/* Whether a running sandbox must be ended now, because of the size of its record. */
bool record_quota_is_exceeded(struct sandboxes *sandboxes, struct sandbox *sandbox);

/* Moves the record of a sandbox that has ended to its tenant's total. */
void record_quota_release(struct sandboxes *sandboxes, const struct sandbox *sandbox);

/* Notes which tenants have reached their quota, and goes on with the recount. Call it before any
 * sandbox is checked or released. Returns whether to call it again at once. */
bool record_quota_tick(struct sandboxes *sandboxes);
