/* The route of E2B's API that forks a sandbox. */
#include "e2b/routes/handlers.h"
#include "e2b/saves/copies.h"

static json_t *describe_fork(struct request *request, const json_t *outcome)
{
    const json_t *refusal = json_object_get(outcome, "refusal");
    const struct sandbox *fork =
        sandboxes_find(&request->server->sandboxes, request->tenant, field_text(outcome, "id"));
    if (fork)
        return json_pack("{s:o}", "sandbox", api_describe_with_token(request, fork));
    return json_pack("{s:{s:i, s:s}}", "error", "code",
                     problem_status(refusal ? field_count(refusal, "problem") : PROBLEM_NOT_FOUND),
                     "message",
                     refusal ? field_text(refusal, "message") : "the fork has ended already");
}

static void reply_with_forks(struct request *request)
{
    json_t *results = must(json_array()), *outcome;
    size_t index;
    json_array_foreach (json_object_get(request->state, "forks"), index, outcome)
        json_push(results, describe_fork(request, outcome));
    reply_json(request, 201, results);
}

void fork_sandbox(struct request *request)
{
    struct sandboxes *sandboxes = &request->server->sandboxes;
    uint64_t count = take_count(request, request->json, "count");
    if (count > MAX_FORKS ||
        (count == 0 && json_is_integer(json_object_get(request->json, "count"))))
        reply_problem(request, PROBLEM_INVALID, "'count' must be from 1 to %d", MAX_FORKS);
    struct sandbox *sandbox = pause_find_running(request);
    uint64_t ms = sandbox ? api_take_timeout(request, sandbox_age_ms(sandbox)) : 0;
    if (sandboxes->is_draining)
        reply_problem(request, PROBLEM_DRAINING, STARTS_NO_SANDBOX);
    if (sandbox && !request->finished)
        request_await(request, copies_fork(sandboxes, sandbox, count ?: 1, ms), reply_with_forks);
}
