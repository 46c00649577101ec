/* The routes of E2B's API that pause and connect, and what other requests do about a pause. */
#include "e2b/record_quota.h"
#include "e2b/routes/handlers.h"
#include "e2b/saves/pausing.h"

static void refuse_paused(struct request *request, enum problem problem,
                          const struct sandbox *sandbox)
{
    reply_problem(request, problem, "the sandbox %s is paused: connect to it to resume it",
                  sandbox_id(sandbox));
}

/* A client that did not ask for the pause is not to notice it. */
static bool wakes(const struct request *request, const struct sandbox *sandbox)
{
    request_handler *const passive[] = {api_kill,       api_describe, records_verdict,
                                        records_events, usage_list,   templates_delete};
    for (size_t i = 0; i < COUNT(passive); i++)
        if (request->handle == passive[i])
            return false;
    return sandbox->was_drained || (request->sandbox && sandbox->auto_resume);
}

bool pause_holds_back(struct request *request)
{
    struct sandboxes *sandboxes = &request->server->sandboxes;
    struct sandbox *sandbox = request->sandbox;
    if (!sandbox && request->tenant)
        sandbox = sandboxes_find(sandboxes, request->tenant, request->argument);
    if (!sandbox || sandbox->phase != PHASE_PAUSED)
        return sandbox && sandbox->phase != PHASE_AWAKE;
    bool is_waking = wakes(request, sandbox);
    if ((is_waking || request->handle == pause_connect) &&
        record_quota_is_pending(sandboxes, sandbox->tenant))
        return true;
    if (is_waking && !(request->has_woken && sandbox->refusal)) {
        request->has_woken = true;
        pausing_wake(sandboxes, sandbox);
    }
    if (sandbox->phase != PHASE_PAUSED)
        return true;
    if (is_waking)
        reply_refusal(request, sandbox->refusal);
    else if (request->sandbox)
        refuse_paused(request, PROBLEM_GONE, sandbox);
    return false;
}

struct sandbox *pause_find_running(struct request *request)
{
    struct sandbox *sandbox = api_find(request);
    if (sandbox && sandbox->phase != PHASE_AWAKE)
        refuse_paused(request, PROBLEM_EXISTS, sandbox);
    return request->finished ? NULL : sandbox;
}

void pause_check_memory(struct request *request, const char *key)
{
    if (json_is_false(json_object_get(request->json, key)))
        reply_problem(request, PROBLEM_UNSUPPORTED,
                      "keeping the files without the memory is not supported: keep both");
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
    pause_check_memory(request, "memory");
    struct sandbox *sandbox = pause_find_running(request);
    if (!sandbox)
        return;
    request_hold(request, sandbox);
    request->resumes = sandbox->resumes;
    request->poll = await_pause;
    sandbox->was_drained = false;
    pausing_pause(sandbox, false);
}

static void await_resume(struct request *request)
{
    const struct sandbox *sandbox = request->sandbox;
    if (sandbox->phase == PHASE_RESUMING)
        return;
    if (!sandbox_exists(sandbox))
        records_explain(request, PROBLEM_NOT_FOUND, request->argument);
    else if (sandbox->refusal)
        reply_refusal(request, sandbox->refusal);
    else
        reply_json(request, 201, api_describe_with_token(request, sandbox));
}

void pause_connect(struct request *request)
{
    pause_check_memory(request, "memory");
    struct sandbox *sandbox = api_find(request);
    uint64_t ms = sandbox ? api_take_timeout(request, sandbox_age_ms(sandbox)) : 0;
    if (!sandbox || request->finished)
        return;
    if (sandbox->phase == PHASE_PAUSED) {
        request_hold(request, sandbox);
        request->poll = await_resume;
        pausing_resume(&request->server->sandboxes, sandbox, ms);
    } else {
        sandbox->deadline = MAX(sandbox->deadline, now_ms() + (int64_t)ms);
        reply_json(request, 200, api_describe_with_token(request, sandbox));
    }
}
