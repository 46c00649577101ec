/* MCP's transport on standard streams: JSON-RPC, with one message on each line. */
#include "mcp/mcp.h"

#include <string.h>

#include "base/utf8.h"
#include "mcp/sandboxes.h"
#include "mcp/tool_result.h"
#include "mcp/tools.h"

#define MAX_MESSAGE (64 * MIB)
#define MAX_ID KIB /* each open call keeps its id */
#define MAX_CALLS 64
#define PROGRESS_MS 2000
#define MAX_PROGRESS_TEXT 200
#define META(name) "io.modelcontextprotocol/" name
#define READ_SIZE (64 * KIB)

enum {
    RPC_NOT_JSON = -32700,
    RPC_INVALID_REQUEST = -32600,
    RPC_NO_METHOD = -32601,
    RPC_INVALID_PARAMETERS = -32602,
    RPC_UNSUPPORTED_VERSION = -32022,
};

#define STATELESS_VERSION "2026-07-28"
#define NEWEST_SESSION_VERSION "2025-11-25"
#define BATCH_VERSION "2025-03-26" /* the only one that has batches */

static const char *const versions[] = {STATELESS_VERSION, NEWEST_SESSION_VERSION, "2025-06-18",
                                       BATCH_VERSION, "2024-11-05"};

/* Its answers are sent together, once nothing holds it. */
struct batch {
    json_t *answers;
    size_t holders;
};

struct input {
    struct watch watch;
    struct buffer lines;
    size_t searched; /* how much of `lines` is known to have no line end */
    bool skipping;   /* the rest of a line that is too long */
};

/* Takes over `message`. A failed write is ignored, since the input of such a client ends too. */
static void send_message(json_t *message)
{
    json_write_line(STDOUT_FILENO, must(message));
}

static void batch_release(struct batch *batch)
{
    if (!batch || --batch->holders > 0)
        return;
    if (json_array_size(batch->answers) > 0)
        send_message(json_incref(batch->answers));
    json_decref(batch->answers);
    free(batch);
}

/* Takes over `value`. */
static void answer(const struct reply *reply, const char *key, json_t *value)
{
    json_t *message = json_pack("{s:s, s:O*, s:o}", "jsonrpc", "2.0", "id", reply->id, key, value);
    if (reply->batch)
        json_push(reply->batch->answers, message);
    else
        send_message(message);
}

static json_t *describe_server(void)
{
    return json_pack("{s:s, s:s}", "name", "mvbox", "version", MVBOX_VERSION);
}

/* Takes over `result`. */
static void respond(const struct reply *reply, json_t *result)
{
    json_auto_t *stateless = json_pack("{s:s, s:{s:o}}", "resultType", "complete", "_meta",
                                       META("serverInfo"), describe_server());
    if (reply->is_stateless)
        json_object_update_recursive(result, stateless);
    answer(reply, "result", result);
}

static void refuse(const struct reply *reply, int code, const char *message)
{
    answer(reply, "error", json_pack("{s:i, s:o}", "code", code, "message", json_text(message)));
}

/* For a message whose id is unknown. JSON-RPC gives it the id null, and MCP since 2025-11-25 none.
 */
static void refuse_unread(const struct mcp *mcp, struct batch *batch, int code, const char *message)
{
    bool has_id = strcmp(mcp->version, NEWEST_SESSION_VERSION) < 0;
    refuse(&(struct reply){has_id ? json_null() : NULL, batch}, code, message);
}

void tool_call_respond(struct tool_call *call, json_t *result)
{
    respond(&call->reply, result);
    call->finished = true;
}

static bool is_id(const json_t *value)
{
    return json_is_number(value) || (json_is_string(value) && json_string_length(value) <= MAX_ID);
}

static void call_tool(struct mcp *mcp, const struct reply *reply, const json_t *parameters)
{
    const struct tool *tool =
        tools_find(mcp->settings, reply->is_stateless, field_text(parameters, "name"));
    json_t *arguments = json_object_get(parameters, "arguments");
    json_t *token = json_object_get(json_object_get(parameters, "_meta"), "progressToken");
    if (!tool || (arguments && !json_is_object(arguments)) || (token && !is_id(token))) {
        refuse(reply, RPC_INVALID_PARAMETERS,
               tool ? "'arguments' must be an object, and 'progressToken' like an id"
                    : "there is no such tool: tools/list names them");
        return;
    }
    struct tool_call *call = must(malloc(sizeof *call));
    size_t limit = mcp->settings->max_text;
    *call = (struct tool_call){mcp->calls,
                               mcp,
                               *reply,
                               arguments ? json_incref(arguments) : must(json_object()),
                               reply->is_stateless ? NULL : mcp->sandboxes,
                               tool,
                               .progress_token = json_incref(token),
                               .began = now_ms(),
                               .next_progress = token ? now_ms() + PROGRESS_MS : NEVER,
                               .output.limit = limit,
                               .values.limit = limit,
                               .images = must(json_array())};
    json_incref(reply->id);
    if (reply->batch)
        reply->batch->holders++;
    mcp->calls = call;
    if (++mcp->call_count > MAX_CALLS)
        tool_result_fail(call, "%d calls are open: wait for some.", MAX_CALLS);
    else
        tool_begin(call);
}

/* The line that a program is drawing, or else the last one that it has ended. */
static json_t *latest_line(const struct tool_call *call)
{
    const struct buffer *text = call->printed[1].line.size   ? &call->printed[1].line
                                : call->printed[0].line.size ? &call->printed[0].line
                                                             : &call->output.tail;
    const char *data = buffer_data(text);
    size_t end = text->size - (text->size > 0 && data[text->size - 1] == '\n');
    const char *newline = memrchr(data, '\n', end), *line = newline ? newline + 1 : data;
    size_t size = utf8_whole(line, MIN((size_t)(data + end - line), MAX_PROGRESS_TEXT));
    return size ? json_bytes(line, size) : NULL;
}

/* The progress is the number of seconds so far. It is sent even if nothing was printed, because
 * clients can restart their timeouts at each notification. */
static void send_progress(struct tool_call *call)
{
    call->next_progress = now_ms() + PROGRESS_MS;
    send_message(json_pack(
        "{s:s, s:s, s:{s:O, s:I, s:o*}}", "jsonrpc", "2.0", "method", "notifications/progress",
        "params", "progressToken", call->progress_token, "progress",
        (json_int_t)(now_ms() - call->began) / 1000, "message", latest_line(call)));
}

static const char *find_version(const char *name)
{
    for (size_t i = 0; i < COUNT(versions); i++)
        if (strcmp(name, versions[i]) == 0)
            return versions[i];
    return NULL;
}

static json_t *list_versions(void)
{
    json_t *list = must(json_array());
    for (size_t i = 0; i < COUNT(versions); i++)
        json_push(list, json_string(versions[i]));
    return list;
}

static json_t *initialize(struct mcp *mcp, const json_t *parameters)
{
    const char *version = find_version(field_text(parameters, "protocolVersion"));
    mcp->version = version && version != versions[0] ? version : NEWEST_SESSION_VERSION;
    return json_pack("{s:s, s:{s:{}}, s:o, s:O}", "protocolVersion", mcp->version, "capabilities",
                     "tools", "serverInfo", describe_server(), "instructions",
                     mcp->settings->instructions);
}

/* These results name the operator's folders and hosts, and the next server may have others. */
static void respond_uncached(const struct reply *reply, json_t *result)
{
    if (reply->is_stateless)
        json_object_update_new(result,
                               json_pack("{s:i, s:s}", "ttlMs", 0, "cacheScope", "private"));
    respond(reply, result);
}

/* A stateless request names its version. False if the request has been refused. */
static bool take_version(struct reply *reply, const char *method, const json_t *meta)
{
    json_t *version = json_object_get(meta, META("protocolVersion"));
    reply->is_stateless = field_is(meta, META("protocolVersion"), STATELESS_VERSION);
    bool is_complete = json_is_object(json_object_get(meta, META("clientCapabilities")));
    if (json_is_string(version) && !find_version(json_string_value(version)))
        answer(reply, "error",
               json_pack("{s:i, s:s, s:{s:o, s:O}}", "code", RPC_UNSUPPORTED_VERSION, "message",
                         "that version of the protocol is not supported", "data", "supported",
                         list_versions(), "requested", version));
    else if (reply->is_stateless ? !is_complete
                                 : (!json_is_string(version) && (version || is_complete)) ||
                                       strcmp(method, "server/discover") == 0)
        refuse(reply, RPC_INVALID_PARAMETERS,
               "'_meta' must have the protocolVersion " STATELESS_VERSION
               " and clientCapabilities");
    else
        return true;
    return false;
}

static void on_request(struct mcp *mcp, struct reply *reply, const char *method,
                       const json_t *parameters)
{
    const struct mcp_settings *settings = mcp->settings;
    if (!take_version(reply, method, json_object_get(parameters, "_meta")))
        return;
    if (parameters && !json_is_object(parameters) && !json_is_null(parameters))
        refuse(reply, RPC_INVALID_PARAMETERS, "'params' must be an object");
    else if (strcmp(method, "initialize") == 0 && reply->batch)
        refuse(reply, RPC_INVALID_REQUEST, "initialize cannot be part of a batch");
    else if (strcmp(method, "initialize") == 0 && !reply->is_stateless)
        respond(reply, initialize(mcp, parameters));
    else if (strcmp(method, "ping") == 0 && !reply->is_stateless)
        respond(reply, json_object());
    else if (strcmp(method, "server/discover") == 0)
        respond_uncached(reply, json_pack("{s:o, s:{s:{}}, s:O}", "supportedVersions",
                                          list_versions(), "capabilities", "tools", "instructions",
                                          settings->instructions));
    else if (strcmp(method, "tools/list") == 0 && *field_text(parameters, "cursor"))
        refuse(reply, RPC_INVALID_PARAMETERS, "the list of tools has one page, and no cursor");
    else if (strcmp(method, "tools/list") == 0)
        respond_uncached(
            reply, json_pack("{s:o}", "tools", tools_describe(settings, reply->is_stateless)));
    else if (strcmp(method, "tools/call") == 0)
        call_tool(mcp, reply, parameters);
    else
        refuse(reply, RPC_NO_METHOD, "mvbox offers tools, and nothing else");
}

/* A request that is cancelled gets no answer. Closing its stream stops its job. */
static void cancel(struct mcp *mcp, const json_t *id)
{
    for (struct tool_call *call = mcp->calls; call; call = call->next) {
        if (json_equal(call->reply.id, id)) {
            call->finished = true;
            rpc_close(&call->stream);
        }
    }
}

static void on_message(struct mcp *mcp, const json_t *message, struct batch *batch)
{
    json_t *id = json_object_get(message, "id"), *parameters = json_object_get(message, "params");
    const char *method = field_text(message, "method");
    if (json_object_get(message, "result") || json_object_get(message, "error"))
        return; /* The server sends no requests, so it has no use for a response. */
    if (!json_is_object(message) || (id && !is_id(id)))
        refuse_unread(mcp, batch, RPC_INVALID_REQUEST,
                      "a message must be an object, whose id is a number or up to 1024 bytes");
    else if (!field_is(message, "jsonrpc", "2.0") || !*method)
        refuse(&(struct reply){id ? id : json_null(), batch}, RPC_INVALID_REQUEST,
               "a request must be of JSON-RPC 2.0, and name a method");
    else if (id)
        on_request(mcp, &(struct reply){id, batch}, method, parameters);
    else if (strcmp(method, "notifications/cancelled") == 0)
        cancel(mcp, json_object_get(parameters, "requestId"));
}

static void on_batch(struct mcp *mcp, const json_t *messages)
{
    size_t count = json_array_size(messages);
    if (strcmp(mcp->version, BATCH_VERSION) != 0 || count == 0 || count > MAX_CALLS) {
        refuse_unread(mcp, NULL, RPC_INVALID_REQUEST,
                      "a batch needs the revision " BATCH_VERSION ", and from 1 to 64 messages");
        return;
    }
    struct batch *batch = must(malloc(sizeof *batch));
    *batch = (struct batch){must(json_array()), .holders = 1};
    for (size_t i = 0; i < count; i++)
        on_message(mcp, json_array_get(messages, i), batch);
    batch_release(batch);
}

static void on_line(struct mcp *mcp, const char *line, size_t size)
{
    json_error_t problem;
    if (!json_has_few_values(line, size, JSON_MAX_VALUES)) {
        refuse_unread(mcp, NULL, RPC_INVALID_REQUEST, "a message may have 100,000 values");
        return;
    }
    json_auto_t *value = json_loadb(line, size, JSON_ALLOW_NUL | JSON_DECODE_ANY, &problem);
    if (!value)
        refuse_unread(mcp, NULL, RPC_NOT_JSON, problem.text);
    else if (json_is_array(value))
        on_batch(mcp, value);
    else
        on_message(mcp, value, NULL);
}

static void input_ready(void *owner, short events)
{
    struct input *input = owner;
    (void)events;
    ssize_t size = read(input->watch.fd, buffer_reserve(&input->lines, READ_SIZE), READ_SIZE);
    input->lines.size += (size_t)MAX(size, 0);
    if (size == 0 || (size < 0 && errno != EAGAIN))
        watch_release(&input->watch);
}

static void take_lines(struct mcp *mcp, struct input *input)
{
    struct buffer *lines = &input->lines;
    for (const char *end; (end = memchr(buffer_data(lines) + input->searched, '\n',
                                        lines->size - input->searched));) {
        size_t size = (size_t)(end - buffer_data(lines));
        if (!input->skipping && size > (*buffer_data(lines) == '\r'))
            on_line(mcp, buffer_data(lines), size);
        buffer_consume(lines, size + 1);
        input->searched = 0;
        input->skipping = false;
    }
    if (lines->size > MAX_MESSAGE) {
        if (!input->skipping)
            refuse_unread(mcp, NULL, RPC_INVALID_REQUEST, "a message may have 64 MiB");
        input->skipping = true;
        buffer_free(lines);
    }
    input->searched = lines->size;
}

static void free_call(struct tool_call *call)
{
    batch_release(call->reply.batch);
    rpc_close(&call->stream);
    for (size_t i = 0; i < COUNT(call->printed); i++)
        buffer_free(&call->printed[i].line);
    excerpt_free(&call->output);
    excerpt_free(&call->values);
    buffer_free(&call->content);
    buffer_free(&call->notes);
    json_decref(call->reply.id);
    json_decref(call->progress_token);
    json_decref(call->arguments);
    json_decref(call->images);
    free(call);
}

/* Advances the calls, and frees those that have finished. Returns when to call it again. */
static int64_t sweep(struct mcp *mcp)
{
    int64_t deadline = NEVER;
    for (struct tool_call **place = &mcp->calls, *call; (call = *place);) {
        tool_call_advance(call);
        if (call->finished) {
            *place = call->next;
            mcp->call_count--;
            free_call(call);
            continue;
        }
        if (now_ms() >= call->next_progress)
            send_progress(call);
        deadline = MIN(deadline, call->next_progress);
        place = &call->next;
    }
    return deadline;
}

void mcp_serve(const struct mcp_settings *settings, struct launcher *launcher, struct loop *loop,
               const int *cancelled_by)
{
    struct mcp mcp = {settings, launcher, loop, .version = ""};
    struct input input = {0};
    watch_open(&input.watch, loop, STDIN_FILENO, POLLIN, input_ready, &input);
    for (int64_t due = NEVER; watch_is_open(&input.watch) && !*cancelled_by; due = sweep(&mcp)) {
        int64_t overdue = sandboxes_tick(&mcp);
        loop_once(loop, MIN(due, overdue));
        take_lines(&mcp, &input);
    }
    watch_release(&input.watch);
    for (size_t i = 0; i < COUNT(mcp.sandboxes); i++)
        sandboxes_end(&mcp, &mcp.sandboxes[i],
                      *cancelled_by ? "its server was shut down" : ENDED_BY_CLIENT "has left");
    sweep(&mcp);
    for (size_t i = 0; i < COUNT(mcp.sandboxes); i++)
        client_close(&mcp.sandboxes[i].client);
    buffer_free(&input.lines);
}
