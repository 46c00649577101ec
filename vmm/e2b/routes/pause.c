/* The routes of E2B's API that pause, resume and fork sandboxes, and those of its snapshots. */
#include <string.h>

#include "base/units.h"
#include "e2b/pausing.h"
#include "e2b/routes/handlers.h"

#define MAX_FORKS 100
#define MAX_NAME 63
#define PAGE_SIZE_MOST 100
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"

static void refuse_paused(struct request *request, enum problem problem,
                          const struct sandbox *sandbox)
{
    reply_problem(request, problem, "the sandbox %s is paused: connect to it to resume it",
                  sandbox_id(sandbox));
}

bool pause_holds_back(struct request *request)
{
    struct sandboxes *sandboxes = &request->server->sandboxes;
    struct sandbox *sandbox =
        request->sandbox ?: sandboxes_find(sandboxes, request->tenant, request->argument);
    if (!sandbox || sandbox->phase == PHASE_AWAKE)
        return false;
    /* A client that did not ask for the pause is not to notice it. */
    bool is_traffic = request->sandbox;
    bool wakes =
        (is_traffic && sandbox->auto_resume) ||
        (sandbox->was_drained && request->handle != api_kill && request->handle != api_describe);
    if (sandbox->phase == PHASE_PAUSED && wakes && !request->has_woken) {
        request->has_woken = true;
        pausing_resume(sandboxes, sandbox);
    }
    if (sandbox->phase == PHASE_PAUSED && request->has_woken)
        reply_refusal(request, sandbox->refusal);
    else if (sandbox->phase == PHASE_PAUSED && is_traffic)
        refuse_paused(request, PROBLEM_GONE, sandbox);
    return sandbox->phase != PHASE_PAUSED;
}

struct sandbox *pause_find_running(struct request *request)
{
    struct sandbox *sandbox = api_find(request);
    if (sandbox && sandbox->phase == PHASE_PAUSED)
        refuse_paused(request, PROBLEM_EXISTS, sandbox);
    return request->finished ? NULL : sandbox;
}

static void await_pause(struct request *request)
{
    const struct sandbox *sandbox = request->sandbox;
    if (sandbox->phase == PHASE_AWAKE && sandbox->resumes == request->resumes)
        reply_refusal(request, sandbox->refusal);
    else if (sandbox->phase != PHASE_PAUSING)
        reply_json(request, 204, NULL);
}

void pause_sandbox(struct request *request)
{
    if (json_is_false(json_object_get(request->json, "memory")))
        reply_problem(request, PROBLEM_UNSUPPORTED, NO_PAUSE_WITHOUT_MEMORY);
    struct sandbox *sandbox = pause_find_running(request);
    if (!sandbox)
        return;
    request_hold(request, sandbox);
    request->resumes = sandbox->resumes;
    request->poll = await_pause;
    pausing_pause(sandbox);
}

static void await_resume(struct request *request)
{
    const struct sandbox *sandbox = request->sandbox;
    if (sandbox->phase == PHASE_RESUMING)
        return;
    if (sandbox->client.info)
        reply_json(request, 201, api_describe_with_token(request, sandbox));
    else
        reply_refusal(request, sandbox->refusal);
}

void pause_resume(struct request *request, struct sandbox *sandbox, uint64_t lifetime_ms)
{
    sandbox->lifetime_ms = lifetime_ms;
    pausing_resume(&request->server->sandboxes, sandbox);
    if (sandbox->phase != PHASE_RESUMING) {
        reply_refusal(request, sandbox->refusal);
        return;
    }
    request_hold(request, sandbox);
    request->poll = await_resume;
}

static json_t *describe_fork(struct request *request, const json_t *outcome)
{
    const json_t *refusal = json_object_get(outcome, "refusal");
    const struct sandbox *fork =
        sandboxes_find(&request->server->sandboxes, request->tenant, field_text(outcome, "id"));
    return fork
               ? json_pack("{s:o}", "sandbox", api_describe_with_token(request, fork))
               : json_pack("{s:{s:i, s:s}}", "error", "code",
                           problem_status(field_count(refusal, "problem")), "message",
                           refusal ? field_text(refusal, "message") : "the fork has ended already");
}

static void await_forks(struct request *request)
{
    const json_t *outcomes = json_object_get(request->state, "outcomes"), *outcome;
    size_t index;
    json_array_foreach (outcomes, index, outcome)
        if (!json_object_get(outcome, "id") && !json_object_get(outcome, "refusal"))
            return;
    json_t *results = must(json_array());
    json_array_foreach (outcomes, index, outcome)
        json_push(results, describe_fork(request, outcome));
    reply_json(request, 201, results);
}

/* Returns the fork's outcome, which is complete at once if it cannot be started. */
static json_t *start_fork(struct request *request, const char *save)
{
    struct sandboxes *sandboxes = &request->server->sandboxes;
    const struct sandbox *parent = request->sandbox;
    const json_t *profile =
        json_object_get(request->tenant->limits.templates, json_string_value(parent->template));
    json_auto_t *choices = must(json_pack("{s:s}", "fork", save));
    autobuffer struct buffer text = {0};
    enum problem problem = PROBLEM_DRAINING;
    struct error error = {.message = "the server starts no such sandbox any more"};
    json_append(&text, choices, 0);
    struct sandbox *fork =
        profile && !sandboxes->is_draining
            ? sandboxes_admit(sandboxes, request->tenant, (uint32_t)json_integer_value(profile),
                              &text, &problem, &error)
            : NULL;
    if (!fork)
        return json_pack("{s:{s:i, s:o}}", "refusal", "problem", problem, "message",
                         json_text(error.message));
    fork->template = json_incref(parent->template);
    fork->listing = json_incref(parent->listing);
    fork->auto_pause = parent->auto_pause;
    fork->auto_resume = parent->auto_resume;
    fork->used_ms = sandbox_age_ms(parent);
    fork->lifetime_ms = field_count(request->state, "lifetime_ms");
    fork->claimed = true;
    fork->outcome = must(json_pack("{s:s}", "save", save));
    return json_incref(fork->outcome);
}

static void on_fork_saved(struct request *request, const struct rpc_message *message)
{
    const char *save = field_text(message->head, "save");
    if (request->poll)
        return;
    json_t *outcomes = must(json_array());
    bool is_used = false;
    json_put(request->state, "outcomes", outcomes);
    for (size_t i = 0; i < field_count(request->state, "count"); i++) {
        json_push(outcomes, start_fork(request, save));
        is_used |= json_object_get(json_array_get(outcomes, i), "save") != NULL;
    }
    if (!is_used)
        pausing_remove(&request->server->sandboxes, request->tenant, save);
    request->poll = await_forks;
}

void pause_fork(struct request *request)
{
    uint64_t count = take_count(request, request->json, "count");
    if (count > MAX_FORKS ||
        (count == 0 && json_is_integer(json_object_get(request->json, "count"))))
        reply_problem(request, PROBLEM_INVALID, "'count' must be from 1 to %d", MAX_FORKS);
    struct sandbox *sandbox = pause_find_running(request);
    if (!sandbox)
        return;
    request->state =
        must(json_pack("{s:I, s:I}", "count", json_count(count ?: 1), "lifetime_ms",
                       json_count(api_take_timeout(request, sandbox_age_ms(sandbox)))));
    request_hold(request, sandbox);
    request_call(request, on_fork_saved, json_pack("{s:s, s:s}", "do", "pause", "kind", "fork"),
                 NULL, 0);
}

static const char *name_of(const json_t *snapshot)
{
    return field_text(json_object_get(snapshot, "note"), "name");
}

/* E2B's names may end with a tag, of which there is only the default one here. */
static bool is_called(const json_t *snapshot, const char *name)
{
    size_t size = strlen(name_of(snapshot));
    return field_is(snapshot, "id", name) ||
           (size > 0 && strncmp(name, name_of(snapshot), size) == 0 &&
            (!name[size] || strcmp(name + size, ":default") == 0));
}

json_t *snapshots_find(const struct tenant *tenant, const char *name)
{
    const char *id;
    json_t *snapshot;
    json_object_foreach (tenant->snapshots, id, snapshot)
        if (is_called(snapshot, name))
            return snapshot;
    return NULL;
}

static json_t *describe_snapshot(const json_t *snapshot)
{
    return must(json_pack(*name_of(snapshot) ? "{s:s, s:[s]}" : "{s:s, s:[]}", "snapshotID",
                          field_text(snapshot, "id"), "names", name_of(snapshot)));
}

static void remove_snapshot(struct request *request, const json_t *snapshot)
{
    snprintf(request->argument, sizeof request->argument, "%s", field_text(snapshot, "id"));
    pausing_remove(&request->server->sandboxes, request->tenant, request->argument);
    json_object_del(request->tenant->snapshots, request->argument);
}

/* A new snapshot takes the place of one with the same name. */
static void on_snapshot_saved(struct request *request, const struct rpc_message *message)
{
    json_t *snapshot = request->state;
    const json_t *earlier = snapshots_find(request->tenant, name_of(snapshot));
    if (earlier)
        remove_snapshot(request, earlier);
    json_put(snapshot, "id", json_string(field_text(message->head, "save")));
    json_put(snapshot, "expires", json_integer(pausing_expiry(request->sandbox)));
    json_put(request->tenant->snapshots, field_text(snapshot, "id"), json_incref(snapshot));
    reply_json(request, 201, describe_snapshot(snapshot));
}

void snapshots_create(struct request *request)
{
    const char *name = take_text(request, request->json, "name");
    if (strlen(name) > MAX_NAME || name[strspn(name, NAME_CHARACTERS)])
        reply_problem(request, PROBLEM_INVALID,
                      "a snapshot's name has up to %d letters, digits, _ and -", MAX_NAME);
    if (*name && json_object_get(request->tenant->limits.templates, name))
        reply_problem(request, PROBLEM_EXISTS,
                      "the tenant has a template '%s': choose another name", name);
    struct sandbox *sandbox = pause_find_running(request);
    if (!sandbox)
        return;
    json_t *note = must(json_pack("{s:s, s:O}", "name", name, "template", sandbox->template));
    request->state =
        must(json_pack("{s:s, s:o, s:O*}", "sandbox", sandbox_id(sandbox), "note", note, "metadata",
                       json_object_get(sandbox->listing, "metadata")));
    request_hold(request, sandbox);
    request_call(request, on_snapshot_saved,
                 json_pack("{s:s, s:s, s:O}", "do", "pause", "kind", "template", "note", note),
                 NULL, 0);
}

static int compare_ids(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

void snapshots_list(struct request *request)
{
    json_t *snapshots = request->tenant->snapshots, *snapshot;
    const char *name = request_query(request, "name"),
               *sandbox = request_query(request, "sandboxID"), *id;
    const char *limit = request_query(request, "limit"),
               *after = request_query(request, "nextToken");
    uint64_t most = PAGE_SIZE_MOST;
    if (*limit && (!units_parse_count(limit, &most) || most == 0)) {
        reply_problem(request, PROBLEM_INVALID, "'limit' must be a number from 1");
        return;
    }
    autofree const char **ids = must(calloc(json_object_size(snapshots) + 1, sizeof *ids));
    size_t count = 0;
    json_object_foreach (snapshots, id, snapshot)
        if (strcmp(id, after) > 0 && (!*name || is_called(snapshot, name)) &&
            (!*sandbox || field_is(snapshot, "sandbox", sandbox)))
            ids[count++] = id;
    qsort(ids, count, sizeof *ids, compare_ids);
    json_t *page = must(json_array());
    char last[MAX_ARGUMENT] = "";
    for (size_t i = 0; i < MIN(count, MIN(most, PAGE_SIZE_MOST)); i++) {
        json_push(page, describe_snapshot(json_object_get(snapshots, ids[i])));
        snprintf(last, sizeof last, "%s", i + 1 < count ? ids[i] : "");
    }
    reply_json(request, 200, page);
    if (*last)
        reply_header(request, "X-Next-Token", last);
}

void pause_await_removal(struct request *request)
{
    if (!pausing_is_removing(&request->server->sandboxes, request->argument))
        reply_json(request, 204, NULL);
}

void snapshots_delete(struct request *request)
{
    const json_t *snapshot = snapshots_find(request->tenant, request->argument);
    if (!snapshot) {
        reply_problem(request, PROBLEM_NOT_FOUND, "there is no snapshot '%s'", request->argument);
        return;
    }
    remove_snapshot(request, snapshot);
    request->poll = pause_await_removal;
}
