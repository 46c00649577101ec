/* JSON-RPC, a message a line, as MCP's transport on standard streams has it. */
#include "mcp/mcp.h"

#include <string.h>

#include "mcp/outcome.h"
#include "mcp/tools.h"

#define MAX_MESSAGE (64 * MIB)
#define MAX_USES 64
#define MAX_UNSENT (128 * MIB)
#define READ_SIZE (64 * KIB)

enum {
    RPC_NOT_JSON = -32700,
    RPC_INVALID_REQUEST = -32600,
    RPC_NO_METHOD = -32601,
    RPC_INVALID_PARAMETERS = -32602,
};

/* The newest comes first. Nothing that is used here differs between them. */
static const char *const versions[] = {"2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"};

struct input {
    struct watch watch;
    struct buffer lines;
    size_t searched; /* how much of them has no line end */
    bool skipping;   /* the rest of a line that is too long */
};

/* Takes over `value`. A client that has gone is noticed on its input. */
static void respond(json_t *id, const char *key, json_t *value)
{
    json_write_line(STDOUT_FILENO,
                    must(json_pack("{s:s, s:O?, s:o}", "jsonrpc", "2.0", "id", id, key, value)));
}

static void refuse(json_t *id, int code, const char *message)
{
    respond(id, "error", json_pack("{s:i, s:o}", "code", code, "message", json_text(message)));
}

void use_respond(struct use *use, json_t *result)
{
    respond(use->id, "result", result);
    use->finished = true;
}

static json_t *make_terms(const struct mcp *mcp, bool rehearse)
{
    return json_pack("{s:O, s:b}", "settings", mcp->settings->sandbox, "rehearse", rehearse);
}

static void advance(struct use *use)
{
    const struct client *client = &use->mcp->client;
    struct rpc_message parcel;
    while (!use->finished && rpc_next(&use->call, &parcel))
        tool_hear(use, &parcel);
    if (!use->finished && use->call.hung_up && client->state == CLIENT_ENDED)
        outcome_fail(use, "the sandbox %s, because %s.",
                     client->facts ? "has ended" : "could not be started", client->reason);
}

static void let_go(struct mcp *mcp, const char *reason)
{
    client_end(&mcp->client, false, reason);
    client_wait(&mcp->client);
    for (struct use *use = mcp->uses; use; use = use->next) {
        while (!use->finished && watch_is_open(&use->call.watch)) {
            advance(use);
            if (!use->finished)
                loop_once(mcp->loop, NEVER);
        }
    }
}

static size_t count_unsent(const struct mcp *mcp)
{
    size_t bytes = 0;
    for (const struct use *use = mcp->uses; use; use = use->next)
        bytes += use->call.out.size;
    return bytes;
}

void use_call(struct use *use, json_t *head, const void *data, size_t size)
{
    json_auto_t *owned = must(head);
    struct mcp *mcp = use->mcp;
    struct error error;
    if (mcp->client.state <= CLIENT_READY && count_unsent(mcp) > MAX_UNSENT) {
        outcome_fail(use, "too much is on its way into the sandbox: wait for the other calls.");
        return;
    }
    if (mcp->leased && mcp->client.state > CLIENT_READY) {
        let_go(mcp, "");
        if (mcp->client.facts)
            outcome_remark(use,
                           "this is a new sandbox, without the files and variables of the last, "
                           "which ended because %s.",
                           mcp->client.reason);
        mcp->leased = false;
    }
    if (!mcp->leased) {
        client_close(&mcp->client);
        mcp->leased = client_open(&mcp->client, mcp->loop, mcp->settings->mvbox, environ,
                                  make_terms(mcp, false), NULL, &error);
        mcp->expiry = now_ms() + (int64_t)mcp->settings->lifetime_ms;
    }
    if (!mcp->leased ||
        !client_call(&mcp->client, &use->call, json_incref(owned), data, size, &error))
        outcome_fail(use, "%s.", error.message);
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
    struct use *use = must(malloc(sizeof *use));
    size_t limit = mcp->settings->max_text;
    *use = (struct use){mcp->uses,
                        mcp,
                        json_incref(id),
                        arguments ? json_incref(arguments) : must(json_object()),
                        tool,
                        .output.limit = limit,
                        .values.limit = limit,
                        .images = must(json_array())};
    mcp->uses = use;
    if (++mcp->use_count > MAX_USES)
        outcome_fail(use, "%d calls are open: wait for some.", MAX_USES);
    else
        tool_begin(use);
}

static json_t *greet(const struct mcp *mcp, const json_t *parameters)
{
    const char *version = versions[0];
    for (size_t i = 0; i < COUNT(versions); i++)
        version = field_is(parameters, "protocolVersion", versions[i]) ? versions[i] : version;
    return json_pack("{s:s, s:{s:{}}, s:{s:s, s:s}, s:O}", "protocolVersion", version,
                     "capabilities", "tools", "serverInfo", "name", "mvbox", "version",
                     MVBOX_VERSION, "instructions", mcp->settings->briefing);
}

/* A request that is cancelled gets no answer. Closing its call stops its job. */
static void cancel(struct mcp *mcp, const json_t *id)
{
    for (struct use *use = mcp->uses; use; use = use->next) {
        if (json_equal(use->id, id)) {
            use->finished = true;
            rpc_close(&use->call);
        }
    }
}

static void hear_message(struct mcp *mcp, const char *line, size_t size)
{
    json_error_t problem;
    json_auto_t *message = json_loadb(line, size, JSON_ALLOW_NUL | JSON_DECODE_ANY, &problem);
    json_t *id = json_object_get(message, "id"), *parameters = json_object_get(message, "params");
    if (!message)
        refuse(NULL, RPC_NOT_JSON, problem.text);
    else if (!field_is(message, "jsonrpc", "2.0") ||
             (id && !json_is_string(id) && !json_is_number(id)))
        refuse(NULL, RPC_INVALID_REQUEST, "a message must be one object of JSON-RPC 2.0");
    else if (!id && field_is(message, "method", "notifications/cancelled"))
        cancel(mcp, json_object_get(parameters, "requestId"));
    else if (!id || json_object_get(message, "result") || json_object_get(message, "error"))
        return;
    else if (field_is(message, "method", "initialize"))
        respond(id, "result", greet(mcp, parameters));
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

static void hear_lines(struct mcp *mcp, struct input *input)
{
    struct buffer *lines = &input->lines;
    for (const char *end; (end = memchr(buffer_data(lines) + input->searched, '\n',
                                        lines->size - input->searched));) {
        size_t size = (size_t)(end - buffer_data(lines));
        autobuffer struct buffer line = {0};
        buffer_append(&line, buffer_data(lines), input->skipping ? 0 : size);
        buffer_consume(lines, size + 1);
        input->searched = 0;
        input->skipping = false;
        if (line.size > (*buffer_data(&line) == '\r'))
            hear_message(mcp, buffer_data(&line), line.size);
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
    for (struct use **place = &mcp->uses, *use; (use = *place);) {
        advance(use);
        if (!use->finished) {
            place = &use->next;
            continue;
        }
        *place = use->next;
        mcp->use_count--;
        rpc_close(&use->call);
        excerpt_free(&use->output);
        excerpt_free(&use->values);
        buffer_free(&use->content);
        buffer_free(&use->remarks);
        json_decref(use->id);
        json_decref(use->arguments);
        json_decref(use->images);
        free(use);
    }
}

/* A mistake of the operator's is told now, and to the operator. */
static bool rehearse(struct mcp *mcp, struct error *error)
{
    struct client *client = &mcp->client;
    bool sound = client_open(client, mcp->loop, mcp->settings->mvbox, environ,
                             make_terms(mcp, true), NULL, error);
    client_wait(client);
    sound = sound && (client->facts || misused(error, "%s", client->reason));
    client_close(client);
    return sound;
}

bool mcp_serve(const struct mcp_settings *settings, struct loop *loop, const int *cancelled_by,
               struct error *error)
{
    struct mcp mcp = {settings, loop};
    struct input input = {0};
    if (!rehearse(&mcp, error))
        return false;
    watch_open(&input.watch, loop, STDIN_FILENO, POLLIN, input_ready, &input);
    while (watch_is_open(&input.watch) && !*cancelled_by) {
        bool runs = mcp.leased && mcp.client.state == CLIENT_READY;
        int64_t overdue = client_tick(&mcp.client);
        loop_once(loop, MIN(overdue, runs ? mcp.expiry : NEVER));
        if (runs && now_ms() >= mcp.expiry)
            client_end(&mcp.client, true, "its time was up");
        hear_lines(&mcp, &input);
        sweep(&mcp);
    }
    watch_release(&input.watch);
    let_go(&mcp, *cancelled_by ? "its server was shut down" : "its client has left");
    sweep(&mcp);
    client_close(&mcp.client);
    buffer_free(&input.lines);
    return true;
}
