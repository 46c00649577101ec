/* The route of E2B's API that creates a sandbox. */
#include <string.h>

#include "base/digest.h"
#include "base/text.h"
#include "e2b/routes/handlers.h"
#include "e2b/saves/snapshots.h"

#define MAX_IDEMPOTENCY_KEY 255
/* What the code interpreter's SDKs ask for unless they are given a template. */
#define INTERPRETER_TEMPLATE "code-interpreter-v1"

/* Returns the name of the tenant's image that a template stands for, or refuses the request. */
static json_t *choose_image(struct request *request, const char *template)
{
    const json_t *templates = request->tenant->limits.templates;
    json_t *profile = json_object_get(templates, template);
    const char *image =
        !profile && strcmp(template, INTERPRETER_TEMPLATE) == 0 ? "python" : template;
    if (json_object_get(templates, image))
        return json_string(image);
    autobuffer struct buffer names = {0};
    const char *name;
    json_object_foreach ((json_t *)templates, name, profile) {
        buffer_append(&names, ", ", names.size ? 2 : 0);
        buffer_append(&names, name, strlen(name));
    }
    reply_problem(request, PROBLEM_NOT_FOUND,
                  "there is no template '%.100s'; this tenant has: %.*s", template, (int)names.size,
                  buffer_data(&names));
    return NULL;
}

static void await_start(struct request *request)
{
    struct sandbox *sandbox = request->sandbox;
    if (sandbox->started) {
        sandbox->claimed = true;
        reply_json(request, 201, api_describe_with_token(request, sandbox));
    } else if (sandbox->client.state == CLIENT_ENDED) {
        json_auto_t *refusal = sandbox_start_refusal(sandbox);
        if (request->server->sandboxes.is_draining)
            json_put(refusal, "problem", json_integer(PROBLEM_DRAINING));
        reply_refusal(request, refusal);
    }
}

/* What the request chooses for its sandbox, as BROKER_FD_REQUEST takes it. */
static void write_choices(struct request *request, struct buffer *text)
{
    json_t *metadata = take_pairs(request, request->json, "metadata");
    json_t *variables = take_pairs(request, request->json, "envVars");
    json_auto_t *choices =
        must(json_pack("{s:O*, s:O*, s:o*}", "env", variables, "metadata", metadata, "hosts",
                       take_hosts(request, json_object_get(request->json, "network"))));
    const char *template = take_text(request, request->json, "templateID");
    json_object_set(choices, "fork",
                    json_object_get(snapshots_find(request->tenant, template), "id"));
    if (!request->finished)
        json_append(text, choices, JSON_SORT_KEYS);
}

/* Returns the Idempotency-Key and a digest of all that the request asks for, or NULL. */
static json_t *take_idempotency(struct request *request, const char *key,
                                const struct buffer *choices)
{
    size_t size = strlen(key);
    if (size > MAX_IDEMPOTENCY_KEY || strspn(key, "abcdefghijklmnopqrstuvwxyz0123456789-") < size)
        reply_problem(request, PROBLEM_INVALID,
                      "an Idempotency-Key has up to %d lowercase letters, digits and hyphens",
                      MAX_IDEMPOTENCY_KEY);
    if (size == 0 || request->finished)
        return NULL;
    static const char *const fields[] = {"templateID", "timeout", "autoPause", "autoResume"};
    json_auto_t *others = must(json_array());
    autobuffer struct buffer text = {0};
    for (size_t i = 0; i < COUNT(fields); i++)
        json_push(others, json_incref(json_object_get(request->json, fields[i]) ?: json_null()));
    json_append(&text, others, JSON_SORT_KEYS);
    buffer_append(&text, buffer_data(choices), choices->size);
    return must(json_pack("{s:s, s:o}", "key", key, "request",
                          digest_describe_bytes(buffer_data(&text), text.size)));
}

static bool holds_its_key(const struct sandbox *sandbox)
{
    return sandbox->client.state <= CLIENT_READY || sandbox->phase != PHASE_AWAKE;
}

/* If a sandbox that is starting, running or paused has the request's key, the request waits for
 * that one, or is refused. */
static bool join_earlier(struct request *request, const json_t *idempotency)
{
    struct sandbox *sandbox = request->server->sandboxes.newest;
    while (sandbox && (sandbox->tenant != request->tenant || !holds_its_key(sandbox) ||
                       !field_is(sandbox->idempotency, "key", field_text(idempotency, "key"))))
        sandbox = sandbox->next;
    if (sandbox && json_equal(sandbox->idempotency, idempotency)) {
        request_hold(request, sandbox);
        request->poll = await_start;
    } else if (sandbox) {
        reply_json(request, 409,
                   json_pack("{s:i, s:s, s:s}", "code", 409, "error_code",
                             "idempotency_request_mismatch", "message",
                             "that Idempotency-Key came with another request: use a new key"));
    }
    return sandbox;
}

/* Refuses a lifecycle that the server could not keep to. */
static void check_lifecycle(struct request *request, bool pauses, bool resumes)
{
    if (pauses)
        pause_check_memory(request, "autoPauseMemory");
    if ((pauses || resumes) && !request->tenant->limits.pausable)
        reply_problem(request, PROBLEM_UNSUPPORTED, BROKER_NOT_PAUSABLE);
}

void api_create(struct request *request)
{
    struct sandboxes *sandboxes = &request->server->sandboxes;
    const json_t *body = request->json;
    autofree char *key = text_copy(request_header(request, "Idempotency-Key"), SIZE_MAX);
    /* This comes before the tenant's limits are read, since a reload can happen while it pauses. */
    autobuffer struct buffer choices = {0};
    write_choices(request, &choices);
    json_auto_t *idempotency = take_idempotency(request, key, &choices);
    if (idempotency && join_earlier(request, idempotency))
        return;
    const char *template = take_text(request, body, "templateID");
    json_auto_t *snapshot = json_incref(snapshots_find(request->tenant, template));
    json_auto_t *image = choose_image(request, snapshot ? snapshot_template(snapshot) : template);
    bool pauses = json_is_true(json_object_get(body, "autoPause"));
    bool resumes = json_is_true(json_object_get(json_object_get(body, "autoResume"), "enabled"));
    check_lifecycle(request, pauses, resumes);
    uint64_t lifetime_ms = api_take_timeout(request, 0);
    if (request->finished)
        return;

    struct sandbox *sandbox = sandboxes_add(sandboxes, request->tenant, image);
    if (!sandboxes_launch(sandboxes, sandbox, &choices)) {
        reply_refusal(request, sandbox->refusal);
        return;
    }
    json_t *metadata = must(json_object());
    json_object_update(metadata, json_object_get(snapshot, "metadata"));
    json_object_update(metadata, take_pairs(request, body, "metadata"));
    sandbox->auto_pause = pauses;
    sandbox->auto_resume = resumes;
    json_t *access = json_object_get(body, "allow_internet_access");
    sandbox->lifetime_ms = lifetime_ms;
    sandbox->idempotency = json_incref(idempotency);
    sandbox->listing = must(json_pack(
        "{s:s, s:s, s:O*, s:o}", "templateID", template, "alias", template, "allowInternetAccess",
        json_is_boolean(access) ? access : NULL, "metadata", metadata));
    request_hold(request, sandbox);
    request->poll = await_start;
}
