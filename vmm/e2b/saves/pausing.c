#include "e2b/saves/pausing.h"

#include "base/text.h"
#include "e2b/record_quota.h"
#include "e2b/saves/snapshots.h"
#include "e2b/saves/store.h"

static bool has(const json_t *object, const char *key)
{
    return json_is_true(json_object_get(object, key));
}

/* Later releases must read this. */
static json_t *write_note(const struct sandbox *sandbox)
{
    json_t *listing = must(json_copy(sandbox->listing));
    json_object_del(listing, "metadata"); /* which the save has anyway */
    return must(json_pack(
        "{s:o, s:O, s:O*, s:I, s:I, s:I, s:I, s:I, s:b, s:b, s:b}", "listing", listing, "template",
        sandbox->template, "idempotency", sandbox->idempotency, "started",
        (json_int_t)(sandbox->started - store_time(0)), "used_ms",
        json_count(sandbox_age_ms(sandbox)), "lifetime_ms", json_count(sandbox->lifetime_ms),
        "left_ms", json_count(sandbox->left_ms), "record_bytes",
        json_count(sandbox->client.record_bytes), "auto_pause", sandbox->auto_pause, "auto_resume",
        sandbox->auto_resume, "was_drained", sandbox->was_drained));
}

/* The saves are listed in no order, so the sandbox that was added last need not be the newest. */
static void sort_in(struct sandboxes *sandboxes)
{
    struct sandbox **place = &sandboxes->newest, *added = *place;
    *place = added->next;
    while (*place && (*place)->started > added->started)
        place = &(*place)->next;
    added->next = *place;
    *place = added;
}

static void take_up_sandbox(struct sandboxes *sandboxes, struct tenant *tenant, json_t *save)
{
    const json_t *note = json_object_get(save, "note");
    json_auto_t *template = must(json_string(field_text(note, "template")));
    struct sandbox *sandbox = sandboxes_add(sandboxes, tenant, template);
    sandbox->info = must(json_pack("{s:s}", "id", field_text(save, "id")));
    json_object_update_missing(sandbox->info, json_object_get(save, "machine"));
    sandbox->listing = must(json_pack(
        "{s:o}", "metadata", json_incref(json_object_get(save, "metadata")) ?: json_object()));
    json_object_update_missing(sandbox->listing, json_object_get(note, "listing"));
    sandbox->idempotency = json_incref(json_object_get(note, "idempotency"));
    sandbox->started = store_time(field_count(note, "started")) ?: 1;
    sandbox->deadline = store_time(1000 * field_count(save, "saved"));
    sandbox->expiry = store_time(1000 * field_count(save, "expires"));
    sandbox->used_ms = field_count(note, "used_ms");
    sandbox->lifetime_ms = field_count(note, "lifetime_ms");
    sandbox->left_ms = field_count(note, "left_ms");
    sandbox->paused_record_bytes = field_count(note, "record_bytes");
    sandbox->auto_pause = has(note, "auto_pause");
    sandbox->auto_resume = has(note, "auto_resume");
    sandbox->was_drained = sandbox->wants_resume = has(note, "was_drained");
    sandbox->violation_counted = field_is(save, "verdict", "violation");
    sandbox->claimed = true;
    sandbox->phase = PHASE_PAUSED;
    sort_in(sandboxes);
}

void pausing_take_up(struct sandboxes *sandboxes)
{
    for (struct tenant *tenant = sandboxes->tenants; tenant; tenant = tenant->next) {
        struct error error;
        json_auto_t *saves = store_list(sandboxes, tenant, &error);
        if (!saves)
            log_line("cannot take up the paused sandboxes of '%s': %s", tenant->name,
                     error.message);
        json_t *save;
        size_t index;
        json_array_foreach (saves, index, save) {
            if (field_is(save, "kind", "pause"))
                take_up_sandbox(sandboxes, tenant, save);
            else if (field_is(save, "kind", "template"))
                snapshots_add(sandboxes, tenant, save);
            else if (field_is(save, "kind", "fork"))
                store_remove(sandboxes, tenant, field_text(save, "id"));
        }
    }
}

void pausing_pause(struct sandbox *sandbox, bool insists)
{
    struct error error;
    json_t *head = json_pack("{s:s, s:s, s:o, s:b}", "do", "pause", "kind", "pause", "note",
                             write_note(sandbox), "insists", insists);
    bool has_begun = client_call(&sandbox->client, &sandbox->pause_call, head, NULL, 0, &error);
    sandbox_refuse(sandbox, has_begun ? NULL : refusal_make(PROBLEM_BUSY, "%s", error.message));
    sandbox->phase = has_begun ? PHASE_PAUSING : PHASE_AWAKE;
}

void pausing_resume(struct sandboxes *sandboxes, struct sandbox *sandbox, uint64_t lifetime_ms)
{
    const struct tenant_limits *limits = &sandbox->tenant->limits;
    json_auto_t *request = must(json_pack("{s:s}", "resume", sandbox_id(sandbox)));
    autobuffer struct buffer text = {0};
    json_append(&text, request, 0);
    sandbox->wants_resume = false;
    if (sandbox->used_ms >= limits->max_lifetime_ms) {
        sandbox_refuse(sandbox, refusal_make(PROBLEM_FORBIDDEN,
                                             "the sandbox has run for its tenant's max-lifetime"));
    } else if (sandboxes_launch(sandboxes, sandbox, &text)) {
        sandbox->left_ms = MIN(lifetime_ms, limits->max_lifetime_ms - sandbox->used_ms);
        sandbox->phase = PHASE_RESUMING;
        sandbox->resumes++;
    }
}

/* The request that wakes a sandbox needs some time, however short its first timeout was. */
void pausing_wake(struct sandboxes *sandboxes, struct sandbox *sandbox)
{
    pausing_resume(sandboxes, sandbox,
                   sandbox->was_drained ? sandbox->left_ms
                                        : MAX(sandbox->lifetime_ms, DEFAULT_LIFETIME_MS));
}

/* The next tick frees it. */
static void forget(struct sandboxes *sandboxes, struct sandbox *sandbox)
{
    sandbox->client.record_bytes = sandbox->paused_record_bytes;
    record_quota_release(sandboxes, sandbox);
    sandbox->phase = PHASE_AWAKE;
}

json_t *pausing_discard(struct sandboxes *sandboxes, struct sandbox *sandbox)
{
    forget(sandboxes, sandbox);
    return store_remove(sandboxes, sandbox->tenant, sandbox_id(sandbox));
}

/* A sandbox that the server itself wanted to pause, and could not, ends when any other would. */
static void on_pause_refused(const struct sandboxes *sandboxes, struct sandbox *sandbox)
{
    bool is_late = now_ms() >= sandbox->deadline;
    if (sandbox->was_drained || is_late)
        log_line("the sandbox %s of '%s' was not paused: %s", sandbox_id(sandbox),
                 sandbox->tenant->name, field_text(sandbox->refusal, "message"));
    if (is_late || (sandbox->was_drained && sandboxes->drain_is_over))
        client_end(&sandbox->client, is_late, "it had to be paused, and could not be saved");
    sandbox->outlasts_drain |= sandbox->was_drained;
    sandbox->was_drained = false;
}

static void follow_pause(const struct sandboxes *sandboxes, struct sandbox *sandbox)
{
    const struct client *client = &sandbox->client;
    struct rpc_message answer;
    if (client->pid == 0 && field_is(client->ending, "status", "paused")) {
        sandbox->used_ms = sandbox_age_ms(sandbox);
        sandbox->paused_record_bytes = client->record_bytes;
        sandbox->deadline = now_ms();
        sandbox->expiry = store_time(1000 * store_expiry(sandbox));
        sandbox->phase = PHASE_PAUSED;
    } else if (client->pid == 0) {
        sandbox_refuse(sandbox, refusal_make(PROBLEM_NOT_FOUND, "%s", client->reason));
        sandbox->phase = PHASE_AWAKE;
    } else if (rpc_next(&sandbox->pause_call, &answer) &&
               field_is(answer.head, "type", "refused") &&
               field_count(answer.head, "problem") != PROBLEM_GONE) {
        sandbox_refuse(sandbox, json_incref(answer.head));
        on_pause_refused(sandboxes, sandbox);
        sandbox->phase = PHASE_AWAKE;
    }
    if (sandbox->phase != PHASE_PAUSING)
        rpc_close(&sandbox->pause_call);
}

static void log_not_resumed(const struct sandbox *sandbox)
{
    log_line("the sandbox %s of '%s' was not resumed: %s", sandbox_id(sandbox),
             sandbox->tenant->name, field_text(sandbox->refusal, "message"));
}

static void follow_resume(struct sandboxes *sandboxes, struct sandbox *sandbox)
{
    struct client *client = &sandbox->client;
    if (client->info) {
        json_decref(sandbox->info);
        sandbox->info = json_incref(client->info);
        client->record_bytes = MAX(client->record_bytes, sandbox->paused_record_bytes);
        sandbox->awake_since = now_ms();
        sandbox->deadline = now_ms() + (int64_t)sandbox->left_ms;
        sandbox->was_drained = false;
        sandbox->phase = PHASE_AWAKE;
    } else if (client->pid == 0) {
        uint64_t problem = field_count(client->ending, "problem");
        sandbox_refuse(sandbox, refusal_make(problem % PROBLEMS, "%s", client->reason));
        log_not_resumed(sandbox);
        sandbox->phase = PHASE_PAUSED;
        if (problem == PROBLEM_NOT_FOUND)
            forget(sandboxes, sandbox);
    }
}

/* While the server drains, a sandbox is paused as soon as no request is using it. One that could
 * not be is tried again when the drain is over. */
static void pause_if_due(const struct sandboxes *sandboxes, struct sandbox *sandbox)
{
    int64_t left = sandbox->deadline - now_ms();
    bool has_life_left = sandbox_age_ms(sandbox) < sandbox->tenant->limits.max_lifetime_ms;
    bool is_idle = sandbox->users == 0 && !sandbox->outlasts_drain;
    if (sandbox->client.state != CLIENT_READY || !sandbox->claimed ||
        !has(sandbox->info, "pausable") || !has_life_left)
        return;
    if (left > 0 ? sandboxes->drain_is_over || (sandboxes->is_draining && is_idle)
                 : sandbox->auto_pause) {
        sandbox->was_drained = left > 0;
        sandbox->left_ms = (uint64_t)MAX(left, 0);
        pausing_pause(sandbox, left <= 0 || sandboxes->drain_is_over); /* or it would end */
    }
}

void pausing_supervise(struct sandboxes *sandboxes, struct sandbox *sandbox)
{
    if (sandbox->phase == PHASE_PAUSING)
        follow_pause(sandboxes, sandbox);
    if (sandbox->phase == PHASE_RESUMING)
        follow_resume(sandboxes, sandbox);
    if (sandbox->phase == PHASE_PAUSED && now_ms() >= sandbox->expiry)
        pausing_discard(sandboxes, sandbox);
    if (sandbox->phase == PHASE_AWAKE)
        pause_if_due(sandboxes, sandbox);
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
    if (!waiting || is_resuming || sandboxes->is_draining ||
        record_quota_is_pending(sandboxes, waiting->tenant))
        return next;
    pausing_wake(sandboxes, waiting);
    if (waiting->phase == PHASE_PAUSED)
        log_not_resumed(waiting);
    return 0;
}
