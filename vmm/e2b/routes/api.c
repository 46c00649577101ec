/* The routes of E2B's API that create, list, prolong and kill sandboxes. */
#include <fnmatch.h>
#include <inttypes.h>
#include <microhttpd.h>
#include <string.h>
#include <time.h>

#include "base/digest.h"
#include "base/text.h"
#include "base/timestamp.h"
#include "base/units.h"
#include "e2b/pausing.h"
#include "e2b/routes/handlers.h"

#define DEFAULT_SECONDS 300
#define PAGE_SIZE_MOST 100
#define ALL_TRAFFIC "0.0.0.0/0"
/* The SDKs put a sandbox's domain in the names of getHost(), and E2B's own if it has none.
 * RFC 6761 reserves .invalid for names that never resolve. */
#define NO_DOMAIN "mvbox.invalid"
#define MAX_IDEMPOTENCY_KEY 255
/* What the code interpreter's SDKs ask for unless they are given a template. */
#define INTERPRETER_TEMPLATE "code-interpreter-v1"

/* The hosts that the request leaves open; NULL for all of the policy's. */
static json_t *choose_hosts(struct request *request, const json_t *network)
{
    json_t *allowed = take_words(request, network, "allowOut");
    const json_t *denied = take_words(request, network, "denyOut");
    for (size_t i = 0; i < json_array_size(denied); i++)
        if (strcmp(json_string_value(json_array_get(denied, i)), ALL_TRAFFIC) != 0)
            reply_problem(
                request, PROBLEM_UNSUPPORTED,
                "denyOut is not supported but for all traffic: list in allowOut what stays open");
    if (json_is_false(json_object_get(request->json, "allow_internet_access")))
        return json_array();
    if (json_array_size(allowed) > 0)
        return json_incref(allowed);
    return json_array_size(denied) > 0 ? json_array() : NULL;
}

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

/* max-lifetime counts all the time that a sandbox has run, so no series of requests can stretch it.
 */
uint64_t api_take_timeout(struct request *request, uint64_t age_ms)
{
    uint64_t most = request->tenant->limits.max_lifetime_ms, left = most - MIN(age_ms, most);
    if (!json_is_integer(json_object_get(request->json, "timeout")) &&
        !take_count(request, request->json, "timeout"))
        return MIN(DEFAULT_SECONDS * 1000, left);
    return MIN(take_count(request, request->json, "timeout") * 1000, left);
}

static json_t *describe_time(int64_t monotonic_ms)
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

static const char *state_of(const struct sandbox *sandbox)
{
    return sandbox->phase >= PHASE_PAUSED && !sandbox->was_drained ? "paused" : "running";
}

static json_t *describe(const struct server *server, const struct sandbox *sandbox)
{
    const json_t *info = sandbox->info;
    json_t *all = must(json_pack("{s:s, s:s, s:s, s:s, s:s, s:o, s:o, s:I, s:I, s:I}", "sandboxID",
                                 sandbox_id(sandbox), "domain", server->limits.domain ?: NO_DOMAIN,
                                 "clientID", "mvbox", "envdVersion", ENVD_VERSION, "state",
                                 state_of(sandbox), "startedAt", describe_time(sandbox->started),
                                 "endAt", describe_time(sandbox->deadline), "cpuCount",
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
    json_t *all = describe(request->server, sandbox);
    keys_make_token(request->key_hash, sandbox_id(sandbox), token);
    json_put(all, "envdAccessToken", json_string(token));
    json_put(all, "trafficAccessToken", json_string(token));
    return all;
}

static void await_start(struct request *request)
{
    struct sandbox *sandbox = request->sandbox;
    const struct client *client = &sandbox->client;
    if (sandbox->started) {
        sandbox->claimed = true;
        reply_json(request, 201, api_describe_with_token(request, sandbox));
    } else if (client->state == CLIENT_ENDED) {
        bool draining = request->server->drain_deadline != NEVER;
        reply_problem(request,
                      draining ? PROBLEM_DRAINING
                               : (enum problem)(field_count(client->ending, "problem") % PROBLEMS),
                      "the sandbox was not started: %s", client->reason);
    }
}

/* What the request chooses for its sandbox, as BROKER_FD_REQUEST takes it. */
static void write_choices(struct request *request, struct buffer *text)
{
    json_t *metadata = take_pairs(request, request->json, "metadata");
    json_t *variables = take_pairs(request, request->json, "envVars");
    json_auto_t *choices =
        must(json_pack("{s:O*, s:O*, s:o*}", "env", variables, "metadata", metadata, "hosts",
                       choose_hosts(request, json_object_get(request->json, "network"))));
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
    return must(json_pack("{s:s, s:o, s:O?, s:O?}", "key", key, "choices",
                          digest_describe_bytes(buffer_data(choices), choices->size), "template",
                          json_object_get(request->json, "templateID"), "timeout",
                          json_object_get(request->json, "timeout")));
}

/* If a sandbox that is starting or running has the request's key, the request waits for that one,
 * or is refused. */
static bool join_earlier(struct request *request, const json_t *idempotency)
{
    struct sandbox *sandbox = request->server->sandboxes.newest;
    while (sandbox && (sandbox->tenant != request->tenant || sandbox->client.state > CLIENT_READY ||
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
    if (pauses && json_is_false(json_object_get(request->json, "autoPauseMemory")))
        reply_problem(request, PROBLEM_UNSUPPORTED, NO_PAUSE_WITHOUT_MEMORY);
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
    json_auto_t *image = choose_image(
        request, snapshot ? field_text(json_object_get(snapshot, "note"), "template") : template);
    const json_t *profile =
        json_object_get(request->tenant->limits.templates, json_string_value(image));
    bool pauses = json_is_true(json_object_get(body, "autoPause"));
    bool resumes = json_is_true(json_object_get(json_object_get(body, "autoResume"), "enabled"));
    check_lifecycle(request, pauses, resumes);
    uint64_t lifetime_ms = api_take_timeout(request, 0);
    if (request->server->drain_deadline != NEVER)
        reply_problem(request, PROBLEM_DRAINING,
                      "the server is shutting down, and starts no sandbox");
    if (request->finished)
        return;

    enum problem problem;
    struct error error;
    struct sandbox *sandbox =
        sandboxes_admit(sandboxes, request->tenant, (uint32_t)json_integer_value(profile), &choices,
                        &problem, &error);
    if (!sandbox) {
        reply_problem(request, problem, "%s", error.message);
        return;
    }
    json_t *metadata = must(json_object());
    json_object_update(metadata, json_object_get(snapshot, "metadata"));
    json_object_update(metadata, take_pairs(request, body, "metadata"));
    sandbox->template = json_incref(image);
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
        reply_json(request, 200, describe(request->server, sandbox));
}

void api_connect(struct request *request)
{
    struct sandbox *sandbox = api_find(request);
    uint64_t ms = sandbox ? api_take_timeout(request, sandbox_age_ms(sandbox)) : 0;
    if (!sandbox || request->finished)
        return;
    if (sandbox->phase == PHASE_PAUSED) {
        pause_resume(request, sandbox, ms);
        return;
    }
    sandbox->deadline = MAX(sandbox->deadline, now_ms() + (int64_t)ms);
    reply_json(request, 200, api_describe_with_token(request, sandbox));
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
    json_auto_t *hosts = choose_hosts(request, request->json);
    struct sandbox *sandbox = api_find(request);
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
        pausing_discard(&request->server->sandboxes, sandbox);
        request->poll = pause_await_removal;
        return;
    }
    client_end(&sandbox->client, false, ENDED_BY_CLIENT "killed it");
    request_hold(request, sandbox);
    request->poll = await_end;
}

/* The filter is itself a query string, whose names and values the SDKs encode twice. */
static bool has_metadata(const struct sandbox *sandbox, const char *filter)
{
    autofree char *copy = text_copy(filter, SIZE_MAX);
    for (char *rest = copy, *pair; *filter && (pair = strsep(&rest, "&"));) {
        char *parts[] = {strsep(&pair, "="), pair};
        if (!parts[1])
            return false;
        for (size_t i = 0; i < COUNT(parts); i++) {
            for (char *plus = parts[i]; (plus = strchr(plus, '+'));)
                *plus = ' ';
            MHD_http_unescape(parts[i]);
            MHD_http_unescape(parts[i]);
        }
        const char *value = json_string_value(
            json_object_get(json_object_get(sandbox->listing, "metadata"), parts[0]));
        if (!value || strcmp(value, parts[1]) != 0)
            return false;
    }
    return true;
}

/* Lists are sorted by this key, which never changes. A page's token is its last sandbox's key. */
static void place_of(const struct sandbox *sandbox, char place[MAX_ARGUMENT])
{
    snprintf(place, MAX_ARGUMENT, "%016" PRIx64 "%s", (uint64_t)sandbox->started + INT64_MAX,
             sandbox_id(sandbox));
}

static int compare_places(const void *a, const void *b, void *ascending)
{
    char first[MAX_ARGUMENT], second[MAX_ARGUMENT];
    place_of(*(struct sandbox *const *)a, first);
    place_of(*(struct sandbox *const *)b, second);
    return *(bool *)ascending ? strcmp(first, second) : strcmp(second, first);
}

static bool is_listed(struct request *request, const struct sandbox *sandbox, int64_t since)
{
    const char *state = request_query(request, "state"),
               *template = request_query(request, "template");
    json_auto_t *started = describe_time(sandbox->started);
    return (!*state || strstr(state, state_of(sandbox))) &&
           (!*template || field_is(sandbox->listing, "templateID", template)) &&
           timestamp_of(json_string_value(started)) >= since &&
           has_metadata(sandbox, request_query(request, "metadata"));
}

static bool parse_since(const char *text, int64_t *since)
{
    /* Python writes UTC as an offset. */
    const char *offset = strstr(text, "+00:00");
    autofree char *plain = text_copy(text, offset ? (size_t)(offset - text) : strlen(text));
    return !*text || timestamp_parse(plain, since);
}

static bool is_empty_or(struct request *request, const char *name, const char *pattern)
{
    const char *value = request_query(request, name);
    return !*value || fnmatch(pattern, value, FNM_EXTMATCH) == 0;
}

void api_list(struct request *request)
{
    const struct sandboxes *sandboxes = &request->server->sandboxes;
    const char *after = request_query(request, "nextToken"),
               *limit = request_query(request, "limit");
    bool ascending = strcmp(request_query(request, "order"), "asc") == 0;
    uint64_t most = PAGE_SIZE_MOST;
    int64_t since = 0;
    if ((*limit && (!units_parse_count(limit, &most) || most == 0)) ||
        !parse_since(request_query(request, "startedAfter"), &since)) {
        reply_problem(request, PROBLEM_INVALID,
                      "'limit' must be a number from 1, and 'startedAfter' a time in UTC");
        return;
    }
    if (!is_empty_or(request, "order", "@(asc|desc)") ||
        !is_empty_or(request, "state", "@(running|paused)?(,running|,paused)")) {
        reply_problem(request, PROBLEM_INVALID,
                      "'order' must be asc or desc, and 'state' running, paused or both");
        return;
    }
    autobuffer struct buffer all = {0};
    char place[MAX_ARGUMENT];
    for (struct sandbox *sandbox = sandboxes->newest; sandbox; sandbox = sandbox->next) {
        if (sandbox->tenant != request->tenant || !sandbox->started ||
            (sandbox->client.state != CLIENT_READY && sandbox->phase == PHASE_AWAKE))
            continue;
        place_of(sandbox, place);
        bool follows = ascending ? strcmp(place, after) > 0 : strcmp(place, after) < 0;
        if ((!*after || follows) && is_listed(request, sandbox, since))
            buffer_append(&all, &sandbox, sizeof(struct sandbox *));
    }
    struct sandbox **found = (struct sandbox **)buffer_data(&all);
    size_t count = all.size / sizeof(struct sandbox *);
    qsort_r(found, count, sizeof(struct sandbox *), compare_places, &ascending);
    json_t *page = must(json_array());
    for (size_t i = 0; i < MIN(count, MIN(most, PAGE_SIZE_MOST)); i++) {
        json_push(page, describe(request->server, found[i]));
        place_of(found[i], place);
    }
    bool has_more = count > json_array_size(page);
    reply_json(request, 200, page);
    if (has_more)
        reply_header(request, "X-Next-Token", place);
}
