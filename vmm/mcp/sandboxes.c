#include "mcp/sandboxes.h"

#include <string.h>
#include <sys/random.h>

#include "base/text.h"
#include "mcp/tool_result.h"
#include "mcp/tools.h"

#define MAX_UNSENT (128 * MIB)

void tool_call_advance(struct tool_call *call)
{
    struct rpc_message message;
    while (!call->finished && rpc_next(&call->stream, &message))
        tool_on_message(call, &message);
    if (call->finished)
        return;
    const struct client *client = &call->sandbox->client;
    if (call->stream.hung_up && client->state == CLIENT_ENDED)
        tool_result_fail(call, "the sandbox %s, because %s.",
                         client->info ? "has ended" : "could not be started", client->reason);
}

void sandboxes_end(struct mcp *mcp, struct mcp_sandbox *sandbox, const char *reason)
{
    if (!sandbox->is_open)
        return;
    client_end(&sandbox->client, false, reason);
    client_wait(&sandbox->client);
    for (struct tool_call *call = mcp->calls; call; call = call->next) {
        while (call->sandbox == sandbox && !call->finished && watch_is_open(&call->stream.watch)) {
            tool_call_advance(call);
            if (!call->finished)
                loop_once(mcp->loop, NEVER);
        }
    }
}

static bool start(struct tool_call *call)
{
    struct mcp *mcp = call->mcp;
    struct mcp_sandbox *sandbox = call->sandbox;
    struct error error;
    client_close(&sandbox->client);
    sandbox->is_open = client_open(&sandbox->client, mcp->loop, mcp->launcher, 0, NULL, &error);
    sandbox->last_used = now_ms();
    sandbox->expiry = now_ms() + (int64_t)mcp->settings->lifetime_ms;
    if (!sandbox->is_open)
        tool_result_fail(call, "%s.", error.message);
    return sandbox->is_open;
}

static bool has_ended(const struct mcp_sandbox *sandbox)
{
    return sandbox->is_open && sandbox->client.state > CLIENT_READY;
}

/* The lower this is, the less is lost by replacing the sandbox. One that has a call is NEVER. */
static int64_t worth(const struct mcp *mcp, const struct mcp_sandbox *sandbox)
{
    if (!sandbox->is_open || has_ended(sandbox))
        return sandbox->is_open ? -1 : -2;
    for (const struct tool_call *call = mcp->calls; call; call = call->next)
        if (call->sandbox == sandbox && !call->finished)
            return NEVER;
    return sandbox->last_used;
}

bool sandboxes_create(struct tool_call *call)
{
    struct mcp *mcp = call->mcp;
    struct mcp_sandbox *spare = &mcp->sandboxes[1];
    for (size_t i = 2; i < COUNT(mcp->sandboxes); i++)
        if (worth(mcp, &mcp->sandboxes[i]) < worth(mcp, spare))
            spare = &mcp->sandboxes[i];
    if (worth(mcp, spare) == NEVER) {
        tool_result_fail(call, "all %d sandboxes are at work: wait for a call, or close one.",
                         MCP_MAX_HANDLES);
        return false;
    }
    if (worth(mcp, spare) >= 0)
        tool_result_note(call, "the sandbox that had been idle longest was ended to make room.");
    sandboxes_end(mcp, spare, "a new sandbox took its place");
    uint8_t random[MCP_HANDLE_BYTES];
    if (getrandom(random, sizeof random, 0) != sizeof random)
        abort();
    text_hex(spare->handle, random, sizeof random);
    call->sandbox = spare;
    return start(call);
}

bool sandboxes_choose(struct tool_call *call, const char *handle)
{
    struct mcp *mcp = call->mcp;
    for (size_t i = 1; i < COUNT(mcp->sandboxes); i++)
        if (mcp->sandboxes[i].is_open && strcmp(mcp->sandboxes[i].handle, handle) == 0)
            call->sandbox = &mcp->sandboxes[i];
    if (!call->sandbox)
        tool_result_fail(call, "no sandbox has that handle any more: call create_sandbox.");
    else if (has_ended(call->sandbox))
        tool_result_fail(call,
                         "the sandbox has ended, because %s. Call create_sandbox for another.",
                         call->sandbox->client.reason);
    return !call->finished;
}

int64_t sandboxes_tick(struct mcp *mcp)
{
    int64_t deadline = NEVER;
    for (size_t i = 0; i < COUNT(mcp->sandboxes); i++) {
        struct mcp_sandbox *sandbox = &mcp->sandboxes[i];
        bool runs = sandbox->is_open && sandbox->client.state == CLIENT_READY;
        if (runs && now_ms() >= sandbox->expiry)
            client_end(&sandbox->client, true, "its time was up");
        else if (runs)
            deadline = MIN(deadline, sandbox->expiry);
        deadline = MIN(deadline, client_tick(&sandbox->client));
    }
    return deadline;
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
    struct mcp_sandbox *sandbox = call->sandbox;
    struct error error;
    if (has_ended(sandbox)) {
        sandboxes_end(call->mcp, sandbox, "");
        if (sandbox->client.info)
            tool_result_note(call,
                             "this is a new sandbox, without the files and variables of the last, "
                             "which ended because %s.",
                             sandbox->client.reason);
        sandbox->is_open = false;
    }
    sandbox->last_used = now_ms();
    if (count_unsent(call->mcp) > MAX_UNSENT)
        tool_result_fail(call,
                         "too much is on its way into the sandbox: wait for the other calls.");
    else if ((sandbox->is_open || start(call)) &&
             !client_call(&sandbox->client, &call->stream, json_incref(owned), data, size, &error))
        tool_result_fail(call, "%s.", error.message);
}
