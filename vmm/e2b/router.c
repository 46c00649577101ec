/* Finds each request's tenant and handler. Nothing but /health is answered without a key, a
 * token or a signature. */
#include <arpa/inet.h>
#include <string.h>

#include "base/base64.h"
#include "base/text.h"
#include "e2b/openapi.h"
#include "e2b/record_quota.h"
#include "e2b/routes/handlers.h"
#include "e2b/routes/ports.h"
#include "e2b/signature.h"

#define ENVD_PORT "49983"
#define CODE_PORT "49999"
#define ARGUMENT "{id}" /* stands for one segment of a path */
#define MAX_JSON (16 * MIB)

enum service {
    SERVICE_API,
    SERVICE_ENVD, /* a sandbox's processes and files */
    SERVICE_CODE, /* its code interpreter */
};

#define PROCESS(name) SERVICE_ENVD, "POST", "/process.Process/" name
#define FILESYSTEM(name) SERVICE_ENVD, "POST", "/filesystem.Filesystem/" name

static void sandbox_health(struct request *request)
{
    const struct sandbox *sandbox = request->sandbox;
    if (sandbox->client.state == CLIENT_READY)
        reply_json(request, 204, NULL);
    else
        reply_gone(request, PROBLEM_GONE, sandbox_id(sandbox), sandbox->client.reason);
}

static const struct route { // NOLINT(clang-analyzer-optin.performance.Padding): in reading order
    enum service service;
    const char *method, *pattern; /* as in openapi.json, which must describe the route */
    request_handler *handle;
    bool takes_json;
} routes[] = {
    {SERVICE_API, "GET", "/health", metrics_health},
    {SERVICE_API, "GET", "/metrics", metrics_export},
    {SERVICE_API, "GET", "/openapi.json", openapi_export},
    {SERVICE_API, "POST", "/sandboxes", api_create, true},
    {SERVICE_API, "GET", "/sandboxes", api_list},
    {SERVICE_API, "GET", "/sandboxes/{id}", api_describe},
    {SERVICE_API, "DELETE", "/sandboxes/{id}", api_kill},
    {SERVICE_API, "POST", "/sandboxes/{id}/connect", pause_connect, true},
    {SERVICE_API, "POST", "/sandboxes/{id}/timeout", api_set_timeout, true},
    {SERVICE_API, "POST", "/sandboxes/{id}/pause", pause_sandbox, true},
    {SERVICE_API, "POST", "/sandboxes/{id}/fork", fork_sandbox, true},
    {SERVICE_API, "POST", "/sandboxes/{id}/snapshots", templates_create, true},
    {SERVICE_API, "GET", "/snapshots", templates_list},
    {SERVICE_API, "DELETE", "/templates/{id}", templates_delete},
    {SERVICE_API, "GET", "/sandboxes/{id}/metrics", usage_list},
    {SERVICE_API, "PUT", "/sandboxes/{id}/network", api_update_network, true},
    {SERVICE_API, "GET", "/sandboxes/{id}/verdict", records_verdict},
    {SERVICE_API, "GET", "/sandboxes/{id}/events", records_events},

    {SERVICE_ENVD, "GET", "/health", sandbox_health},
    {SERVICE_ENVD, "GET", "/files", files_read},
    {SERVICE_ENVD, "POST", "/files", files_write},
    {FILESYSTEM("Stat"), files_stat, true},
    {FILESYSTEM("ListDir"), files_list, true},
    {FILESYSTEM("MakeDir"), files_make_folder, true},
    {FILESYSTEM("Move"), files_move, true},
    {FILESYSTEM("Remove"), files_remove, true},
    {FILESYSTEM("WatchDir"), watch_stream, true},
    {FILESYSTEM("CreateWatcher"), watch_create, true},
    {FILESYSTEM("GetWatcherEvents"), watch_poll, true},
    {FILESYSTEM("RemoveWatcher"), watch_remove, true},
    {PROCESS("Start"), process_start, true},
    {PROCESS("Connect"), process_connect, true},
    {PROCESS("List"), process_list, true},
    {PROCESS("SendInput"), process_send_input, true},
    {PROCESS("CloseStdin"), process_close_input, true},
    {PROCESS("Update"), process_update, true},
    {PROCESS("SendSignal"), process_send_signal, true},

    {SERVICE_CODE, "GET", "/health", sandbox_health},
    {SERVICE_CODE, "POST", "/execute", code_execute, true},
    {SERVICE_CODE, "GET", "/contexts", code_list_contexts},
    {SERVICE_CODE, "POST", "/contexts", code_add_context, true},
    {SERVICE_CODE, "DELETE", "/contexts/{id}", code_remove_context},
    {SERVICE_CODE, "POST", "/contexts/{id}/restart", code_restart_context},
};

static bool begins(const char *text, const char *prefix)
{
    return strncasecmp(text, prefix, strlen(prefix)) == 0;
}

static bool matches(const char *pattern, const char *path, char argument[MAX_ARGUMENT])
{
    size_t fixed = strcspn(pattern, "{");
    if (!pattern[fixed] || strncmp(pattern, path, fixed) != 0)
        return strcmp(pattern, path) == 0;
    size_t size =
        strspn(path + fixed, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-:");
    snprintf(argument, MAX_ARGUMENT, "%.*s", (int)size, path + fixed);
    return size > 0 && size < MAX_ARGUMENT &&
           strcmp(pattern + fixed + strlen(ARGUMENT), path + fixed + size) == 0;
}

static void admit(struct request *request, struct tenant *tenant)
{
    request->tenant = tenant;
    if (++tenant->requests > tenant->limits.max_requests)
        reply_problem(request, PROBLEM_BUSY, "the tenant has as many requests open as it may");
}

/* The key is compared with those of all tenants, so that the time taken reveals nothing. */
static void check_key(struct request *request, bool is_metrics)
{
    const char *key = request_header(request, "X-API-Key"),
               *bearer = request_header(request, "Authorization");
    if (!*key && begins(bearer, "Bearer "))
        key = bearer + strlen("Bearer ");
    keys_hash(key, request->key_hash);
    struct tenant *found = NULL;
    for (struct tenant *tenant = request->server->sandboxes.tenants; tenant; tenant = tenant->next)
        found = keys_include(tenant->limits.keys, request->key_hash) ? tenant : found;
    if (*key && found)
        admit(request, found);
    else if (!*key || !is_metrics ||
             !keys_include(request->server->limits.metrics_keys, request->key_hash))
        reply_problem(request, PROBLEM_UNAUTHENTICATED,
                      "this server knows no such key: send one of its own as X-API-Key");
}

static void explain_gone(struct request *request)
{
    records_explain(request, PROBLEM_GONE, request->argument);
}

/* The reason is in the sandbox's record, which is read in the tenant's own time. */
static void choose_gone(struct request *request, const char *id)
{
    snprintf(request->argument, sizeof request->argument, "%s", id);
    request->handle = explain_gone;
    if (!request->tenant)
        explain_gone(request);
}

/* E2B has two tokens, and for contexts the SDKs send only the second. Here both are the same. */
static void check_token(struct request *request, const char *id, enum problem refusal)
{
    struct sandboxes *sandboxes = &request->server->sandboxes;
    const char *token = request_header(request, "X-Access-Token"), *hash = NULL;
    token = *token ? token : request_header(request, "E2B-Traffic-Access-Token");
    struct sandbox *sandbox = sandboxes_find(sandboxes, NULL, id);
    for (struct tenant *tenant = sandboxes->tenants; tenant && !hash; tenant = tenant->next) {
        if ((!sandbox || sandbox->tenant == tenant) &&
            (hash = keys_trace_token(tenant->limits.keys, id, token))) {
            memcpy(request->key_hash, hash, sizeof request->key_hash);
            admit(request, tenant);
        }
    }
    if (!*token || (sandbox && !hash))
        reply_problem(
            request, refusal,
            "the sandbox's token is missing or wrong, or its key was revoked: connect again");
    else if (sandbox)
        request_hold(request, sandbox);
    else
        choose_gone(request, id);
}

static enum service enter_by_signature(struct request *request, bool writes)
{
    struct sandbox *sandbox = signature_check(request, writes ? "write" : "read");
    request->is_signed = true;
    if (sandbox) {
        admit(request, sandbox->tenant);
        request_hold(request, sandbox);
    }
    return SERVICE_ENVD;
}

bool router_still_admits(const struct request *request)
{
    const struct tenant *tenant = request->tenant;
    return !tenant || keys_include(tenant->limits.keys, request->key_hash);
}

/* E2B's proxy answers 403 to a request that lacks the token. */
static void enter_port(struct request *request, const char *id, const char *port)
{
    check_token(request, id, PROBLEM_FORBIDDEN);
    if (request->handle)
        return;
    snprintf(request->argument, sizeof request->argument, "%s", port);
    request->handle = ports_forward;
}

static enum service enter_sandbox(struct request *request, const char *id, const char *port,
                                  const char *path)
{
    const char *type = request_header(request, "Content-Type");
    enum service service = strcmp(port, CODE_PORT) == 0 ? SERVICE_CODE : SERVICE_ENVD;
    if (service == SERVICE_CODE)
        request->protocol = PROTOCOL_LINES;
    else if (begins(path, "/process.") || begins(path, "/filesystem."))
        request->protocol =
            begins(type, "application/connect+") ? PROTOCOL_CONNECT_STREAM : PROTOCOL_CONNECT;
    check_token(request, id, PROBLEM_UNAUTHENTICATED);
    if (request->handle)
        return service;
    if (request->protocol >= PROTOCOL_CONNECT && !begins(type, "application/json") &&
        !begins(type, "application/connect+json"))
        reply_problem(request, PROBLEM_UNSUPPORTED,
                      "the codec of '%.50s' is not supported: use JSON", type);
    return service;
}

void router_choose(struct request *request, const char *method, const char *path)
{
    const char *id = request_header(request, "E2b-Sandbox-Id");
    const char *port = request_header(request, "E2b-Sandbox-Port");
    struct port_host host;
    if (!*id && ports_parse_host(request, &host)) {
        id = host.id;
        port = host.port;
    }
    if (*id && strcmp(port, ENVD_PORT) != 0 && strcmp(port, CODE_PORT) != 0) {
        enter_port(request, id, port);
        return;
    }
    bool gets = strcmp(method, "GET") == 0;
    bool is_signed = strcmp(path, "/files") == 0 && (!*id || *request_query(request, "signature"));
    enum service service = is_signed ? enter_by_signature(request, !gets)
                           : *id     ? enter_sandbox(request, id, port, path)
                                     : SERVICE_API;
    if (request->handle)
        return;
    if (service == SERVICE_API && !(gets && strcmp(path, "/health") == 0))
        check_key(request, gets && strcmp(path, "/metrics") == 0);

    const char *unversioned =
        service == SERVICE_API && begins(path, "/v2/") ? path + strlen("/v2") : path;
    for (const struct route *route = routes; !request->handle && route < routes + COUNT(routes);
         route++) {
        if (route->service == service && strcmp(route->method, method) == 0 &&
            matches(route->pattern, unversioned, request->argument) &&
            (request->operation = openapi_find(method, route->pattern))) {
            request->handle = route->handle;
            request->takes_json = route->takes_json;
        }
    }
    bool streams = request->handle == process_start || request->handle == process_connect ||
                   request->handle == watch_stream;
    const char *encoding = request_header(request, "Content-Encoding");
    if (strcmp(path, "/process.Process/StreamInput") == 0)
        reply_problem(request, PROBLEM_UNSUPPORTED,
                      "streamInput is not supported by mvbox: use sendStdin");
    else if (!request->handle)
        reply_problem(request, PROBLEM_UNSUPPORTED, "%.10s %.200s is not supported by mvbox",
                      method, path);
    else if (streams != (request->protocol == PROTOCOL_CONNECT_STREAM))
        reply_problem(request, PROBLEM_INVALID, "%s is %sa streaming call", path,
                      streams ? "" : "not ");
    else if (*encoding && strcasecmp(encoding, "identity") != 0 &&
             (request->handle != files_write || strcasecmp(encoding, "gzip") != 0))
        reply_problem(request, PROBLEM_UNSUPPORTED,
                      "compressed requests are not supported, but for uploads in gzip");
    request->is_upload = request->handle == files_write && !request->status;
}

/* Connect names the user as Basic authentication does, with no password. */
static void check_rpc_user(struct request *request)
{
    const char *header = request_header(request, "Authorization");
    if (!begins(header, "Basic "))
        return;
    header += strlen("Basic ");
    autobuffer struct buffer pair = {0};
    char name[64] = "?";
    if (strlen(header) < sizeof name && base64_decode(&pair, header, strlen(header)) && pair.size)
        snprintf(name, sizeof name, "%s", buffer_data(&pair));
    name[strcspn(name, ":")] = '\0';
    check_user(request, name);
}

static void parse_body(struct request *request)
{
    struct buffer *body = &request->body;
    json_error_t problem = {0};
    if (request->protocol == PROTOCOL_CONNECT_STREAM) {
        uint32_t size = 0;
        if (body->size >= ENVELOPE_SIZE)
            memcpy(&size, buffer_data(body) + 1, sizeof size);
        if (body->size != ENVELOPE_SIZE + (size_t)ntohl(size) || *buffer_data(body) != 0) {
            reply_problem(request, PROBLEM_INVALID, "the request must be one uncompressed message");
            return;
        }
        buffer_consume(body, ENVELOPE_SIZE);
    }
    if (body->size > MAX_JSON ||
        !json_has_few_values(buffer_data(body), body->size, JSON_MAX_VALUES))
        reply_problem(request, PROBLEM_TOO_LARGE,
                      "JSON may have %s and %d values: pass more as a file", SIZE_TEXT(MAX_JSON),
                      JSON_MAX_VALUES);
    else
        request->json =
            body->size ? json_parse(buffer_data(body), body->size, 0, &problem) : json_object();
    if (!json_is_object(request->json))
        reply_problem(request, PROBLEM_INVALID, "the request must be a JSON object%s%s",
                      *problem.text ? ": " : "", problem.text);
    buffer_free(body);
}

bool router_dispatch(struct request *request)
{
    if (!request->status && (request->handle == api_create || request->handle == fork_sandbox) &&
        record_quota_is_pending(&request->server->sandboxes, request->tenant))
        return false;
    if (!request->status && pause_holds_back(request))
        return false;
    if (!request->status && request->protocol >= PROTOCOL_CONNECT)
        check_rpc_user(request);
    if (!request->status && request->takes_json)
        parse_body(request);
    if (!request->status && request->operation)
        openapi_check(request);
    if (!request->status && !request->finished)
        request->handle(request);
    json_release(request->json);
    request->json = NULL;
    return true;
}
