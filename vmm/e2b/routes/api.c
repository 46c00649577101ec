/* The routes of E2B's API that describe, prolong, narrow and kill a sandbox. */
#include <string.h>

#include "base/timestamp.h"
#include "e2b/routes/handlers.h"
#include "e2b/saves/pausing.h"

/* The SDKs put a sandbox's domain in the names of getHost(), and E2B's own if it has none.
 * RFC 6761 reserves .invalid for names that never resolve. */
#define NO_DOMAIN "mvbox.invalid"

/* max-lifetime counts all the time that a sandbox has run, so no request can stretch it. */
uint64_t api_take_timeout(struct request *request, uint64_t age_ms)
{
    uint64_t most = request->tenant->limits.max_lifetime_ms, left = most - MIN(age_ms, most);
    if (!json_is_integer(json_object_get(request->json, "timeout")) &&
        !take_count(request, request->json, "timeout"))
        return MIN(DEFAULT_LIFETIME_MS, left);
    return MIN(take_count(request, request->json, "timeout") * 1000, left);
}

json_t *api_describe_time(int64_t monotonic_ms)
{
    /* The offset between the clocks is kept, so that a time is the same in every answer. */
    static int64_t offset_ms;
    int64_t now = timestamp_now() / 1000 - now_ms();
    offset_ms = llabs(now - offset_ms) > 100 ? now : offset_ms;
    int64_t ms = monotonic_ms + offset_ms;
    char text[TIMESTAMP_TEXT_MAX];
    timestamp_text(text, ms * 1000);
    return json_sprintf("%.10sT%s.%03dZ", text, text + strlen("2026-01-31 "), (int)(ms % 1000));
}

/* The client of a sandbox that the server has paused need not know, while it can be resumed. */
const char *api_state_of(const struct sandbox *sandbox)
{
    return sandbox->phase < PHASE_PAUSED || (sandbox->was_drained && !sandbox->refusal) ? "running"
                                                                                        : "paused";
}

json_t *api_describe_sandbox(const struct server *server, const struct sandbox *sandbox)
{
    const json_t *info = sandbox->info;
    int64_t end = sandbox->phase >= PHASE_PAUSED && sandbox->was_drained
                      ? now_ms() + (int64_t)sandbox->left_ms
                      : sandbox->deadline;
    json_t *all = must(
        json_pack("{s:s, s:s, s:s, s:s, s:s, s:o, s:o, s:I, s:I, s:I}", "sandboxID",
                  sandbox_id(sandbox), "domain", server->limits.domain ?: NO_DOMAIN, "clientID",
                  "mvbox", "envdVersion", ENVD_VERSION, "state", api_state_of(sandbox), "startedAt",
                  api_describe_time(sandbox->started), "endAt", api_describe_time(end), "cpuCount",
                  (json_int_t)field_count(info, "cpus"), "memoryMB",
                  (json_int_t)(field_count(info, "memory") / MIB), "diskSizeMB",
                  (json_int_t)(field_count(info, "disk") / MIB)));
    json_put(all, "lifecycle",
             json_pack("{s:s, s:b}", "onTimeout", sandbox->auto_pause ? "pause" : "kill",
                       "autoResume", sandbox->auto_resume));
    json_object_update(all, sandbox->listing);
    return all;
}

json_t *api_describe_with_token(const struct request *request, const struct sandbox *sandbox)
{
    char token[TOKEN_TEXT];
    json_t *all = api_describe_sandbox(request->server, sandbox);
    keys_make_token(request->key_hash, sandbox_id(sandbox), token);
    json_put(all, "envdAccessToken", json_string(token));
    json_put(all, "trafficAccessToken", json_string(token));
    return all;
}

struct sandbox *api_find(struct request *request)
{
    struct sandbox *sandbox =
        sandboxes_find(&request->server->sandboxes, request->tenant, request->argument);
    if (!sandbox)
        records_explain(request, PROBLEM_NOT_FOUND, request->argument);
    else if (sandbox->client.state != CLIENT_READY && sandbox->phase != PHASE_PAUSED)
        reply_gone(request, PROBLEM_NOT_FOUND, sandbox_id(sandbox), sandbox->client.reason);
    return request->finished ? NULL : sandbox;
}

void api_describe(struct request *request)
{
    const struct sandbox *sandbox = api_find(request);
    if (sandbox)
        reply_json(request, 200, api_describe_sandbox(request->server, sandbox));
}

void api_set_timeout(struct request *request)
{
    struct sandbox *sandbox = pause_find_running(request);
    uint64_t ms = sandbox ? api_take_timeout(request, sandbox_age_ms(sandbox)) : 0;
    if (!sandbox || request->finished)
        return;
    sandbox->deadline = now_ms() + (int64_t)ms;
    reply_json(request, 204, NULL);
}

static void on_narrowed(struct request *request, const struct rpc_message *message)
{
    (void)message;
    reply_json(request, 204, NULL);
}

void api_update_network(struct request *request)
{
    json_auto_t *hosts = take_hosts(request, request->json);
    struct sandbox *sandbox = pause_find_running(request);
    if (!sandbox)
        return;
    request_hold(request, sandbox);
    request_call(request, on_narrowed, json_pack("{s:s, s:O*}", "do", "narrow", "hosts", hosts),
                 NULL, 0);
}

/* The reply waits until the record is sealed, and another sandbox can take this one's place. */
static void await_end(struct request *request)
{
    if (request->sandbox->released)
        reply_json(request, 204, NULL);
}

void api_kill(struct request *request)
{
    struct sandbox *sandbox = api_find(request);
    if (!sandbox)
        return;
    if (sandbox->phase == PHASE_PAUSED) {
        request_await(request, pausing_discard(&request->server->sandboxes, sandbox),
                      reply_with_nothing);
        return;
    }
    client_end(&sandbox->client, false, ENDED_BY_CLIENT "killed it");
    request_hold(request, sandbox);
    request->poll = await_end;
}
