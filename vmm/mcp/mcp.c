/* MCP's transport on standard streams: JSON-RPC, with one message on each line. */
#include "mcp/mcp.h"

#include <string.h>

#include "mcp/tool_result.h"
#include "mcp/tools.h"

#define MAX_MESSAGE (64 * MIB)
#define MAX_ID KIB /* each open call keeps its id */
#define MAX_CALLS 64
#define MAX_UNSENT (128 * MIB)
#define READ_SIZE (64 * KIB)

enum {
    RPC_NOT_JSON = -32700,
    RPC_INVALID_REQUEST = -32600,
    RPC_NO_METHOD = -32601,
    RPC_INVALID_PARAMETERS = -32602,
};

/* The newest comes first. These versions do not differ in anything that mvbox uses. */
static const char *const versions[] = {"2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"};

struct input {
    struct watch watch;
    struct buffer lines;
    size_t searched; /* how much of `lines` is known to have no line end */
    bool skipping;   /* the rest of a line that is too long */
};

/* Takes over `value`. A failed write is ignored, since the input of such a client ends too. */
static void respond(json_t *id, const char *key, json_t *value)
{
    json_write_line(STDOUT_FILENO,
                    must(json_pack("{s:s, s:O?, s:o}", "jsonrpc", "2.0", "id", id, key, value)));
}

static void refuse(json_t *id, int code, const char *message)
{
    respond(id, "error", json_pack("{s:i, s:o}", "code", code, "message", json_text(message)));
}

void tool_call_respond(struct tool_call *call, json_t *result)
{
    respond(call->id, "result", result);
    call->finished = true;
}

static void advance(struct tool_call *call)
{
    const struct client *client = &call->mcp->client;
    struct rpc_message message;
    while (!call->finished && rpc_next(&call->stream, &message))
        tool_on_message(call, &message);
    if (!call->finished && call->stream.hung_up && client->state == CLIENT_ENDED)
        tool_result_fail(call, "the sandbox %s, because %s.",
                         client->info ? "has ended" : "could not be started", client->reason);
}

static void end_sandbox(struct mcp *mcp, const char *reason)
{
    client_end(&mcp->client, false, reason);
    client_wait(&mcp->client);
    for (struct tool_call *call = mcp->calls; call; call = call->next) {
        while (!call->finished && watch_is_open(&call->stream.watch)) {
            advance(call);
            if (!call->finished)
                loop_once(mcp->loop, NEVER);
        }
    }
}

static size_t count_unsent(const struct mcp *mcp)
{
    size_t bytes = 0;
    for (const struct tool_call *call = mcp->calls; call; call = call->next)
        bytes += call->stream.out.size;
    return bytes;
}

void tool_call_forward(struct tool_call *call, json_t *head, const void *data, size_t size)
{
    json_auto_t *owned = must(head);
    struct mcp *mcp = call->mcp;
    struct error error;
    if (mcp->client.state <= CLIENT_READY && count_unsent(mcp) > MAX_UNSENT) {
        tool_result_fail(call,
                         "too much is on its way into the sandbox: wait for the other calls.");
        return;
    }
    if (mcp->has_sandbox && mcp->client.state > CLIENT_READY) {
        end_sandbox(mcp, "");
        if (mcp->client.info)
            tool_result_note(call,
                             "this is a new sandbox, without the files and variables of the last, "
                             "which ended because %s.",
                             mcp->client.reason);
        mcp->has_sandbox = false;
    }
    if (!mcp->has_sandbox) {
        client_close(&mcp->client);
        mcp->has_sandbox = client_open(&mcp->client, mcp->loop, mcp->launcher, 0, NULL, &error);
        mcp->expiry = now_ms() + (int64_t)mcp->settings->lifetime_ms;
    }
    if (!mcp->has_sandbox ||
        !client_call(&mcp->client, &call->stream, json_incref(owned), data, size, &error))
        tool_result_fail(call, "%s.", error.message);
}

static void call_tool(struct mcp *mcp, json_t *id, const json_t *parameters)
{
    const struct tool *tool = tools_find(mcp->settings, field_text(parameters, "name"));
    json_t *arguments = json_object_get(parameters, "arguments");
    if (!tool || (arguments && !json_is_object(arguments))) {
        refuse(id, RPC_INVALID_PARAMETERS,
               tool ? "'arguments' must be an object"
                    : "there is no such tool: tools/list names them");
        return;
    }
    struct tool_call *call = must(malloc(sizeof *call));
    size_t limit = mcp->settings->max_text;
    *call = (struct tool_call){mcp->calls,
                               mcp,
                               json_incref(id),
                               arguments ? json_incref(arguments) : must(json_object()),
                               tool,
                               .output.limit = limit,
                               .values.limit = limit,
                               .images = must(json_array())};
    mcp->calls = call;
    if (++mcp->call_count > MAX_CALLS)
        tool_result_fail(call, "%d calls are open: wait for some.", MAX_CALLS);
    else
        tool_begin(call);
}

static json_t *initialize(const struct mcp *mcp, const json_t *parameters)
{
    const char *version = versions[0];
    for (size_t i = 0; i < COUNT(versions); i++)
        version = field_is(parameters, "protocolVersion", versions[i]) ? versions[i] : version;
    return json_pack("{s:s, s:{s:{}}, s:{s:s, s:s}, s:O}", "protocolVersion", version,
                     "capabilities", "tools", "serverInfo", "name", "mvbox", "version",
                     MVBOX_VERSION, "instructions", mcp->settings->instructions);
}

/* A request that is cancelled gets no answer. Closing its stream stops its job. */
static void cancel(struct mcp *mcp, const json_t *id)
{
    for (struct tool_call *call = mcp->calls; call; call = call->next) {
        if (json_equal(call->id, id)) {
            call->finished = true;
            rpc_close(&call->stream);
        }
    }
}

static void on_message(struct mcp *mcp, const char *line, size_t size)
{
    json_error_t problem;
    if (!json_has_few_values(line, size)) {
        refuse(NULL, RPC_INVALID_REQUEST, "a message may have 100,000 values");
        return;
    }
    json_auto_t *message = json_loadb(line, size, JSON_ALLOW_NUL | JSON_DECODE_ANY, &problem);
    json_t *id = json_object_get(message, "id"), *parameters = json_object_get(message, "params");
    if (!message)
        refuse(NULL, RPC_NOT_JSON, problem.text);
    else if (!field_is(message, "jsonrpc", "2.0") ||
             (id && !json_is_string(id) && !json_is_number(id)))
        refuse(NULL, RPC_INVALID_REQUEST, "a message must be one object of JSON-RPC 2.0");
    else if (json_string_length(id) > MAX_ID)
        refuse(NULL, RPC_INVALID_REQUEST, "an id may have 1024 bytes");
    else if (!id && field_is(message, "method", "notifications/cancelled"))
        cancel(mcp, json_object_get(parameters, "requestId"));
    else if (!id || json_object_get(message, "result") || json_object_get(message, "error"))
        return;
    else if (field_is(message, "method", "initialize"))
        respond(id, "result", initialize(mcp, parameters));
    else if (field_is(message, "method", "ping"))
        respond(id, "result", json_object());
    else if (field_is(message, "method", "tools/list"))
        respond(id, "result", json_pack("{s:o}", "tools", tools_describe(mcp->settings)));
    else if (field_is(message, "method", "tools/call"))
        call_tool(mcp, id, parameters);
    else
        refuse(id, RPC_NO_METHOD, "mvbox offers tools, and nothing else");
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
            on_message(mcp, buffer_data(lines), size);
        buffer_consume(lines, size + 1);
        input->searched = 0;
        input->skipping = false;
    }
    if (lines->size > MAX_MESSAGE) {
        if (!input->skipping)
            refuse(NULL, RPC_INVALID_REQUEST, "a message may have 64 MiB");
        input->skipping = true;
        buffer_free(lines);
    }
    input->searched = lines->size;
}

static void sweep(struct mcp *mcp)
{
    for (struct tool_call **place = &mcp->calls, *call; (call = *place);) {
        advance(call);
        if (!call->finished) {
            place = &call->next;
            continue;
        }
        *place = call->next;
        mcp->call_count--;
        rpc_close(&call->stream);
        excerpt_free(&call->output);
        excerpt_free(&call->values);
        buffer_free(&call->content);
        buffer_free(&call->notes);
        json_decref(call->id);
        json_decref(call->arguments);
        json_decref(call->images);
        free(call);
    }
}

void mcp_serve(const struct mcp_settings *settings, struct launcher *launcher, struct loop *loop,
               const int *cancelled_by)
{
    struct mcp mcp = {settings, launcher, loop};
    struct input input = {0};
    watch_open(&input.watch, loop, STDIN_FILENO, POLLIN, input_ready, &input);
    while (watch_is_open(&input.watch) && !*cancelled_by) {
        bool runs = mcp.has_sandbox && mcp.client.state == CLIENT_READY;
        int64_t overdue = client_tick(&mcp.client);
        loop_once(loop, MIN(overdue, runs ? mcp.expiry : NEVER));
        if (runs && now_ms() >= mcp.expiry)
            client_end(&mcp.client, true, "its time was up");
        take_lines(&mcp, &input);
        sweep(&mcp);
    }
    watch_release(&input.watch);
    end_sandbox(&mcp, *cancelled_by ? "its server was shut down" : "its client has left");
    sweep(&mcp);
    client_close(&mcp.client);
    buffer_free(&input.lines);
}
