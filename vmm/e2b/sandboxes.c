#include "e2b/sandboxes.h"

#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "e2b/record_quota.h"
#include "e2b/saves/copies.h"
#include "e2b/saves/pausing.h"
#include "e2b/saves/snapshots.h"
#include "e2b/saves/store.h"

struct tenant *sandboxes_find_tenant(const struct sandboxes *sandboxes, const char *name)
{
    struct tenant *tenant = sandboxes->tenants;
    while (tenant && strcmp(tenant->name, name) != 0)
        tenant = tenant->next;
    return tenant;
}

void sandboxes_configure(struct sandboxes *sandboxes, const struct server_limits *limits)
{
    sandboxes->limits = limits;
    for (struct tenant *tenant = sandboxes->tenants; tenant; tenant = tenant->next)
        tenant->limits = (struct tenant_limits){0};
    for (size_t i = 0; i < json_array_size(limits->tenants); i++) {
        struct tenant_limits own;
        limits_unpack_tenant(&own, json_array_get(limits->tenants, i));
        struct tenant *tenant = sandboxes_find_tenant(sandboxes, own.name);
        if (!tenant) {
            tenant = must(malloc(sizeof *tenant));
            *tenant = (struct tenant){sandboxes->tenants, must(strdup(own.name)),
                                      .snapshots = must(json_object())};
            sandboxes->tenants = tenant;
        }
        tenant->limits = own;
        sandboxes->recount.is_wanted |= own.max_records != NO_LIMIT;
    }
}

static bool has_room(const struct sandboxes *sandboxes, const struct tenant *tenant,
                     struct error *error)
{
    const struct tenant_limits *limits = &tenant->limits;
    if (tenant->sandboxes >= limits->max_sandboxes)
        return fail(error,
                    "the tenant has %" PRIu64 " sandboxes, which is its quota: kill one, or wait",
                    tenant->sandboxes);
    if (!range_within(tenant->memory, limits->sandbox_memory, limits->max_memory))
        return fail(error,
                    "the tenant's sandboxes have their quota of %s of memory: kill one, or wait",
                    SIZE_TEXT(limits->max_memory));
    if (sandboxes->count >= sandboxes->limits->max_sandboxes)
        return fail(error, "the server runs as many sandboxes as it may: try again later");
    return range_within(sandboxes->memory, limits->sandbox_memory, sandboxes->limits->max_memory) ||
           fail(error, "the server has no memory for another sandbox: try again later");
}

static void add_to_totals(struct sandboxes *sandboxes, const struct sandbox *sandbox, int sign)
{
    sandboxes->count += (uint64_t)sign;
    sandboxes->memory += (uint64_t)sign * sandbox->memory;
    sandbox->tenant->sandboxes += (uint64_t)sign;
    sandbox->tenant->memory += (uint64_t)sign * sandbox->memory;
}

static void destroy(struct sandbox *sandbox)
{
    client_close(&sandbox->client);
    rpc_close(&sandbox->pause_call);
    json_decref(sandbox->info);
    json_decref(sandbox->template);
    json_decref(sandbox->refusal);
    json_decref(sandbox->listing);
    json_decref(sandbox->idempotency);
    json_decref(sandbox->samples);
    free(sandbox);
}

json_t *refusal_make(enum problem problem, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    json_t *refusal = refusal_describe(problem, format, arguments);
    va_end(arguments);
    return refusal;
}

void sandbox_refuse(struct sandbox *sandbox, json_t *refusal)
{
    json_decref(sandbox->refusal);
    sandbox->refusal = refusal;
}

json_t *sandbox_start_refusal(const struct sandbox *sandbox)
{
    return refusal_make(field_count(sandbox->client.ending, "problem") % PROBLEMS,
                        "the sandbox was not started: %s", sandbox->client.reason);
}

struct sandbox *sandboxes_add(struct sandboxes *sandboxes, struct tenant *tenant, json_t *template)
{
    struct sandbox *sandbox = must(malloc(sizeof *sandbox));
    *sandbox = (struct sandbox){sandboxes->newest,
                                tenant,
                                .client.state = CLIENT_ENDED,
                                .template = json_incref(template),
                                .deadline = NEVER,
                                .released = true};
    return sandboxes->newest = sandbox;
}

/* Returns why the tenant may not start another sandbox, or NULL. */
static json_t *check_quotas(const struct sandboxes *sandboxes, const struct tenant *tenant)
{
    struct error error;
    if (record_quota_used(sandboxes, tenant) >= tenant->limits.max_records)
        return refusal_make(
            PROBLEM_NO_SPACE,
            "the tenant's records fill their quota of %s, and nothing runs without a record: "
            "ask the operator to prune them",
            SIZE_TEXT(tenant->limits.max_records));
    return has_room(sandboxes, tenant, &error) ? NULL
                                               : refusal_make(PROBLEM_BUSY, "%s", error.message);
}

bool sandboxes_launch(struct sandboxes *sandboxes, struct sandbox *sandbox,
                      const struct buffer *choices)
{
    struct tenant *tenant = sandbox->tenant;
    const struct tenant_limits *limits = &tenant->limits;
    const json_t *profile =
        json_object_get(limits->templates, json_string_value(sandbox->template));
    struct error error;
    if (sandboxes->is_draining) {
        sandbox_refuse(sandbox, refusal_make(PROBLEM_DRAINING, STARTS_NO_SANDBOX));
    } else if (!profile) {
        sandbox_refuse(sandbox,
                       refusal_make(PROBLEM_FORBIDDEN, "the tenant no longer has the template '%s'",
                                    json_string_value(sandbox->template)));
    } else {
        sandbox_refuse(sandbox, check_quotas(sandboxes, tenant));
        tenant->counters[COUNTER_REFUSED] += sandbox->refusal != NULL;
    }
    if (sandbox->refusal)
        return false;
    client_close(&sandbox->client);
    if (!client_open(&sandbox->client, sandboxes->loop, sandboxes->launcher,
                     (uint32_t)json_integer_value(profile), choices, &error)) {
        sandbox_refuse(sandbox,
                       refusal_make(error.code == ERROR_BUSY ? PROBLEM_BUSY : PROBLEM_INTERNAL,
                                    "%s", error.message));
        tenant->counters[COUNTER_FAILED]++;
        client_close(&sandbox->client);
        sandbox->client.state = CLIENT_ENDED;
        return false;
    }
    sandbox->memory = limits->sandbox_memory;
    sandbox->admitted = now_ms();
    sandbox->released = false;
    add_to_totals(sandboxes, sandbox, 1);
    return true;
}

struct sandbox *sandboxes_find(const struct sandboxes *sandboxes, const struct tenant *tenant,
                               const char *id)
{
    for (struct sandbox *sandbox = sandboxes->newest; sandbox; sandbox = sandbox->next)
        if (sandbox_exists(sandbox) && (!tenant || sandbox->tenant == tenant) &&
            strcmp(sandbox_id(sandbox), id) == 0)
            return sandbox;
    return NULL;
}

static void release(struct sandboxes *sandboxes, struct sandbox *sandbox)
{
    struct tenant *tenant = sandbox->tenant;
    const json_t *ending = sandbox->client.ending;
    bool lost =
        !ending || field_is(ending, "status", "error") || field_is(ending, "status", "guest_fault");
    sandbox->released = true;
    add_to_totals(sandboxes, sandbox, -1);
    if ((sandbox->phase == PHASE_RESUMING && !sandbox->client.info) ||
        field_is(ending, "status", "paused"))
        return;
    record_quota_release(sandboxes, sandbox);
    tenant->counters[COUNTER_FAILED] += !sandbox->started;
    tenant->counters[COUNTER_LOST] += sandbox->started && lost;
    if (lost)
        log_line("the sandbox %s%sof '%s' %s: %s", sandbox_id(sandbox), sandbox->started ? " " : "",
                 tenant->name, sandbox->started ? "was lost" : "did not start",
                 sandbox->client.reason);
}

static void supervise(struct sandboxes *sandboxes, struct sandbox *sandbox)
{
    struct tenant *tenant = sandbox->tenant;
    struct client *client = &sandbox->client;
    if (client->info && !sandbox->started) {
        sandbox->info = json_incref(client->info);
        sandbox->started = sandbox->awake_since = now_ms();
        sandbox->deadline = sandbox->started + (int64_t)sandbox->lifetime_ms;
        tenant->counters[COUNTER_CREATED]++;
        tenant->counters[COUNTER_START_MS] += (uint64_t)(sandbox->started - sandbox->admitted);
    }
    tenant->counters[COUNTER_VIOLATIONS] += client->has_violation && !sandbox->violation_counted;
    sandbox->violation_counted |= client->has_violation;
    if (client->state == CLIENT_ENDED && !sandbox->released)
        release(sandboxes, sandbox);
    if (!tenant->limits.name)
        client_end(client, false, "its tenant was removed");
    pausing_supervise(sandboxes, sandbox);
    if (sandbox->phase != PHASE_AWAKE)
        return;
    if (sandboxes->drain_is_over)
        client_end(client, false, "the server was shut down");
    /* A sandbox that is starting is left to finish, since it may be building the snapshot. */
    if (client->state != CLIENT_READY)
        return;
    if (!sandbox->claimed && sandbox->users == 0)
        client_end(client, false, "its client left before it had started");
    else if (sandbox->claimed && now_ms() >= sandbox->deadline)
        client_end(client, true, "its time was up");
    else if (record_quota_is_exceeded(sandboxes, sandbox))
        client_end(client, false, "its tenant's records filled their quota");
}

int64_t sandboxes_tick(struct sandboxes *sandboxes)
{
    int64_t deadline = record_quota_tick(sandboxes) ? 0 : NEVER;
    for (struct sandbox **place = &sandboxes->newest, *sandbox; (sandbox = *place);) {
        supervise(sandboxes, sandbox);
        if (sandbox->released && sandbox->phase == PHASE_AWAKE && sandbox->client.pid == 0 &&
            sandbox->users == 0) {
            *place = sandbox->next;
            destroy(sandbox);
            continue;
        }
        deadline = MIN(deadline, client_tick(&sandbox->client));
        deadline =
            MIN(deadline, sandbox->phase == PHASE_AWAKE && sandbox->client.state == CLIENT_READY
                              ? sandbox->deadline
                              : NEVER);
        place = &sandbox->next;
    }
    /* The store comes last, since the others give it work. */
    int64_t (*const ticks[])(struct sandboxes *) = {copies_tick, pausing_tick, snapshots_tick,
                                                    store_tick};
    for (size_t i = 0; i < COUNT(ticks); i++) {
        int64_t next = ticks[i](sandboxes);
        deadline = MIN(deadline, next);
    }
    return sandboxes->recount.is_wanted ? 0 : deadline;
}
