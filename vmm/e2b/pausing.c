#include "e2b/pausing.h"

#include <string.h>
#include <time.h>

#include "base/text.h"
#include "base/timestamp.h"

/* A broker that is removing a save. */
struct removal {
    struct removal *next;
    struct client client;
    char *save;
};

static bool has(const json_t *object, const char *key)
{
    return json_is_true(json_object_get(object, key));
}

/* Turns milliseconds since 1970 into a time of now_ms(). */
static int64_t from_calendar(uint64_t ms)
{
    return (int64_t)MIN(ms, INT64_MAX / 2) - timestamp_now() / 1000 + now_ms();
}

/* Any of the tenant's profiles will do. Takes over `request`. */
static bool ask_about_saves(struct sandboxes *sandboxes, const struct tenant *tenant,
                            struct client *client, json_t *request, struct error *error)
{
    json_auto_t *owned = must(request);
    const json_t *profile = json_object_iter_value(json_object_iter(tenant->limits.templates));
    autobuffer struct buffer text = {0};
    json_append(&text, owned, 0);
    return (profile || fail(error, "the tenant was removed")) &&
           client_open(client, sandboxes->loop, sandboxes->launcher,
                       (uint32_t)json_integer_value(profile), &text, error);
}

json_t *pausing_note(const struct sandbox *sandbox)
{
    json_t *listing = must(json_copy(sandbox->listing));
    json_object_del(listing, "metadata"); /* which the save has anyway */
    return must(
        json_pack("{s:o, s:O, s:I, s:I, s:I, s:b, s:b, s:b}", "listing", listing, "template",
                  sandbox->template, "started", (json_int_t)(sandbox->started - from_calendar(0)),
                  "used_ms", json_count(sandbox_age_ms(sandbox)), "lifetime_ms",
                  json_count(sandbox->lifetime_ms), "auto_pause", sandbox->auto_pause,
                  "auto_resume", sandbox->auto_resume, "was_drained", sandbox->was_drained));
}

json_int_t pausing_expiry(const struct sandbox *sandbox)
{
    return time(NULL) + json_count(field_count(sandbox->info, "expiry_ms") / 1000 + 2);
}

static void take_up_sandbox(struct sandboxes *sandboxes, struct tenant *tenant, json_t *save)
{
    const json_t *note = json_object_get(save, "note");
    struct sandbox *sandbox = sandboxes_add(sandboxes, tenant);
    sandbox->info = must(json_pack("{s:s}", "id", field_text(save, "id")));
    json_object_update_missing(sandbox->info, json_object_get(save, "machine"));
    sandbox->template = must(json_string(field_text(note, "template")));
    sandbox->listing = must(json_pack(
        "{s:o}", "metadata", json_incref(json_object_get(save, "metadata")) ?: json_object()));
    json_object_update_missing(sandbox->listing, json_object_get(note, "listing"));
    sandbox->started = from_calendar(field_count(note, "started")) ?: 1;
    sandbox->deadline = from_calendar(1000 * field_count(save, "saved"));
    sandbox->expiry = from_calendar(1000 * field_count(save, "expires"));
    sandbox->used_ms = field_count(note, "used_ms");
    sandbox->lifetime_ms = field_count(note, "lifetime_ms");
    sandbox->auto_pause = has(note, "auto_pause");
    sandbox->auto_resume = has(note, "auto_resume");
    sandbox->was_drained = sandbox->wants_resume = has(note, "was_drained");
    sandbox->violation_counted = field_is(save, "verdict", "violation");
    sandbox->claimed = true;
    sandbox->phase = PHASE_PAUSED;
}

void pausing_take_up(struct sandboxes *sandboxes)
{
    for (struct tenant *tenant = sandboxes->tenants; tenant; tenant = tenant->next) {
        __attribute__((cleanup(client_close))) struct client client = {0};
        struct error error = {0};
        if (ask_about_saves(sandboxes, tenant, &client, json_pack("{s:b}", "saves", true), &error))
            client_wait(&client);
        if (!client.saves)
            log_line("cannot take up the paused sandboxes of '%s': %s%s", tenant->name,
                     error.message, client.reason);
        json_t *save;
        size_t index;
        json_array_foreach (client.saves, index, save) {
            if (field_is(save, "kind", "pause"))
                take_up_sandbox(sandboxes, tenant, save);
            else if (field_is(save, "kind", "template"))
                json_put(tenant->snapshots, field_text(save, "id"), json_incref(save));
            else
                pausing_remove(sandboxes, tenant, field_text(save, "id"));
        }
    }
}

static void refuse(struct sandbox *sandbox, uint64_t problem, const char *message)
{
    json_decref(sandbox->refusal);
    sandbox->refusal = must(
        json_pack("{s:I, s:o}", "problem", json_count(problem), "message", json_text(message)));
}

void pausing_pause(struct sandbox *sandbox)
{
    struct error error;
    json_t *head =
        json_pack("{s:s, s:s, s:o}", "do", "pause", "kind", "pause", "note", pausing_note(sandbox));
    if (client_call(&sandbox->client, &sandbox->pause_call, head, NULL, 0, &error))
        sandbox->phase = PHASE_PAUSING;
    else
        refuse(sandbox, PROBLEM_BUSY, error.message);
}

void pausing_resume(struct sandboxes *sandboxes, struct sandbox *sandbox)
{
    const struct tenant_limits *limits = &sandbox->tenant->limits;
    const json_t *profile =
        json_object_get(limits->templates, json_string_value(sandbox->template));
    json_auto_t *request = must(json_pack("{s:s}", "resume", sandbox_id(sandbox)));
    autobuffer struct buffer text = {0};
    enum problem problem;
    struct error error;
    json_append(&text, request, 0);
    sandbox->wants_resume = false;
    if (sandboxes->is_draining) {
        refuse(sandbox, PROBLEM_DRAINING,
               "the server is shutting down, and the next one can resume the sandbox");
    } else if (!profile) {
        refuse(sandbox, PROBLEM_FORBIDDEN, "the tenant no longer has the sandbox's template");
    } else if (sandbox->used_ms >= limits->max_lifetime_ms) {
        refuse(sandbox, PROBLEM_FORBIDDEN, "the sandbox has run for its tenant's max-lifetime");
    } else if (!sandboxes_launch(sandboxes, sandbox, (uint32_t)json_integer_value(profile), &text,
                                 &problem, &error)) {
        refuse(sandbox, problem, error.message);
    } else {
        sandbox->lifetime_ms =
            MIN(sandbox->lifetime_ms, limits->max_lifetime_ms - sandbox->used_ms);
        sandbox->phase = PHASE_RESUMING;
        sandbox->resumes++;
    }
}

void pausing_remove(struct sandboxes *sandboxes, struct tenant *tenant, const char *save)
{
    struct removal *removal = must(malloc(sizeof *removal));
    struct error error;
    *removal = (struct removal){sandboxes->removals, .save = must(strdup(save))};
    sandboxes->removals = removal;
    if (!ask_about_saves(sandboxes, tenant, &removal->client, json_pack("{s:s}", "discard", save),
                         &error))
        snprintf(removal->client.reason, sizeof removal->client.reason, "%.300s", error.message);
}

bool pausing_is_removing(const struct sandboxes *sandboxes, const char *save)
{
    const struct removal *removal = sandboxes->removals;
    while (removal && strcmp(removal->save, save) != 0)
        removal = removal->next;
    return removal;
}

void pausing_discard(struct sandboxes *sandboxes, struct sandbox *sandbox)
{
    pausing_remove(sandboxes, sandbox->tenant, sandbox_id(sandbox));
    sandbox->phase = PHASE_AWAKE;
}

/* A sandbox that the server itself wanted to pause, and could not, ends as any other would. */
static void follow_pause(struct sandbox *sandbox)
{
    struct client *client = &sandbox->client;
    struct rpc_message answer;
    if (client->pid == 0 && field_is(client->ending, "status", "paused")) {
        sandbox->used_ms = sandbox_age_ms(sandbox);
        sandbox->deadline = now_ms();
        sandbox->expiry = from_calendar(1000 * (uint64_t)pausing_expiry(sandbox));
        sandbox->phase = PHASE_PAUSED;
    } else if (client->pid == 0) {
        refuse(sandbox, PROBLEM_NOT_FOUND, client->reason);
        sandbox->phase = PHASE_AWAKE;
    } else if (rpc_next(&sandbox->pause_call, &answer) &&
               field_is(answer.head, "type", "refused")) {
        refuse(sandbox, field_count(answer.head, "problem"), field_text(answer.head, "message"));
        if (sandbox->was_drained || now_ms() >= sandbox->deadline) {
            log_line("the sandbox %s of '%s' is ended: %s", sandbox_id(sandbox),
                     sandbox->tenant->name, field_text(answer.head, "message"));
            client_end(client, !sandbox->was_drained,
                       "it had to be paused, and could not be saved");
        }
        sandbox->phase = PHASE_AWAKE;
    }
    if (sandbox->phase != PHASE_PAUSING)
        rpc_close(&sandbox->pause_call);
}

static void follow_resume(struct sandbox *sandbox)
{
    const struct client *client = &sandbox->client;
    if (client->info) {
        json_decref(sandbox->info);
        sandbox->info = json_incref(client->info);
        sandbox->awake_since = now_ms();
        sandbox->deadline = now_ms() + (int64_t)sandbox->lifetime_ms;
        sandbox->was_drained = false;
        sandbox->phase = PHASE_AWAKE;
    } else if (client->pid == 0) {
        uint64_t problem = field_count(client->ending, "problem");
        log_line("the sandbox %s of '%s' was not resumed: %s", sandbox_id(sandbox),
                 sandbox->tenant->name, client->reason);
        refuse(sandbox, problem, client->reason);
        sandbox->phase = problem == PROBLEM_NOT_FOUND ? PHASE_AWAKE : PHASE_PAUSED;
    }
}

/* The save of some forks is removed when the last of them has started, or has failed to. */
static void follow_fork(struct sandboxes *sandboxes, struct sandbox *sandbox)
{
    const struct client *client = &sandbox->client;
    if (!sandbox->started && client->state != CLIENT_ENDED)
        return;
    json_auto_t *outcome = sandbox->outcome;
    sandbox->outcome = NULL;
    json_put(outcome, sandbox->started ? "id" : "refusal",
             sandbox->started ? json_string(sandbox_id(sandbox))
                              : json_pack("{s:I, s:o}", "problem",
                                          json_count(field_count(client->ending, "problem")),
                                          "message", json_text(client->reason)));
    for (const struct sandbox *other = sandboxes->newest; other; other = other->next)
        if (field_is(other->outcome, "save", field_text(outcome, "save")))
            return;
    pausing_remove(sandboxes, sandbox->tenant, field_text(outcome, "save"));
}

/* While the server drains, a sandbox is paused as soon as no request is using it. */
static void pause_if_due(const struct sandboxes *sandboxes, struct sandbox *sandbox)
{
    int64_t left = sandbox->deadline - now_ms();
    bool has_life_left = sandbox_age_ms(sandbox) < sandbox->tenant->limits.max_lifetime_ms;
    if (sandbox->client.state != CLIENT_READY || !sandbox->claimed ||
        !has(sandbox->info, "pausable") || !has_life_left)
        return;
    if (left > 0 && (sandboxes->drain_is_over || (sandboxes->is_draining && sandbox->users == 0))) {
        sandbox->was_drained = true;
        sandbox->lifetime_ms = (uint64_t)left;
        pausing_pause(sandbox);
    } else if (left <= 0 && sandbox->auto_pause) {
        pausing_pause(sandbox);
    }
}

void pausing_supervise(struct sandboxes *sandboxes, struct sandbox *sandbox)
{
    if (sandbox->outcome)
        follow_fork(sandboxes, sandbox);
    if (sandbox->phase == PHASE_PAUSING)
        follow_pause(sandbox);
    if (sandbox->phase == PHASE_RESUMING)
        follow_resume(sandbox);
    if (sandbox->phase == PHASE_PAUSED && now_ms() >= sandbox->expiry)
        pausing_discard(sandboxes, sandbox);
    if (sandbox->phase == PHASE_AWAKE)
        pause_if_due(sandboxes, sandbox);
}

static int64_t expire_snapshots(struct sandboxes *sandboxes, struct tenant *tenant)
{
    int64_t next = NEVER;
    const char *id;
    json_t *save;
    void *following;
    json_object_foreach_safe(tenant->snapshots, following, id, save)
    {
        int64_t expiry = from_calendar(1000 * field_count(save, "expires"));
        next = MIN(next, expiry);
        if (now_ms() < expiry)
            continue;
        pausing_remove(sandboxes, tenant, id);
        json_object_del(tenant->snapshots, id);
    }
    return next;
}

/* What the last server had to pause is resumed one at a time, unless a request needs it sooner. */
int64_t pausing_tick(struct sandboxes *sandboxes)
{
    int64_t next = NEVER;
    struct sandbox *waiting = NULL;
    bool is_resuming = false;
    for (struct sandbox *sandbox = sandboxes->newest; sandbox; sandbox = sandbox->next) {
        is_resuming |= sandbox->phase == PHASE_RESUMING;
        if (sandbox->phase != PHASE_PAUSED)
            continue;
        next = MIN(next, sandbox->expiry);
        waiting = sandbox->wants_resume ? sandbox : waiting;
    }
    if (waiting && !is_resuming) {
        pausing_resume(sandboxes, waiting);
        next = 0;
    }
    for (struct tenant *tenant = sandboxes->tenants; tenant; tenant = tenant->next) {
        int64_t expiry = expire_snapshots(sandboxes, tenant);
        next = MIN(next, expiry);
    }
    for (struct removal **place = &sandboxes->removals, *removal; (removal = *place);) {
        if (removal->client.pid) {
            place = &removal->next;
            continue;
        }
        if (!removal->client.saves)
            log_line("cannot remove the save %s: %s", removal->save, removal->client.reason);
        *place = removal->next;
        client_close(&removal->client);
        free(removal->save);
        free(removal);
        next = 0;
    }
    return next;
}
