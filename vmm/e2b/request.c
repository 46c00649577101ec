#include "e2b/request.h"

#include <microhttpd.h>
#include <string.h>

#include "base/text.h"
#include "e2b/http/upload.h"

const char *request_header(const struct request *request, const char *name)
{
    const char *value = MHD_lookup_connection_value(request->connection, MHD_HEADER_KIND, name);
    return value ? value : "";
}

const char *request_query(struct request *request, const char *name)
{
    const char *value = NULL;
    size_t size = 0;
    autobuffer struct buffer repaired = {0};
    MHD_lookup_connection_value_n(request->connection, MHD_GET_ARGUMENT_KIND, name, strlen(name),
                                  &value, &size);
    if (!value || (strlen(value) == size && text_repair(&repaired, value, size)))
        return value ? value : "";
    reply_problem(request, PROBLEM_INVALID, "'%s' must be UTF-8 text with no NUL", name);
    return "";
}

void request_hold(struct request *request, struct sandbox *sandbox)
{
    request->sandbox = sandbox;
    sandbox->users++;
}

/* A broker that is killed, or is already ending, closes its calls before the reason is known. */
static void await_reason(struct request *request)
{
    const struct sandbox *sandbox = request->sandbox;
    if (sandbox->resumes != request->resumes ||
        field_is(sandbox->client.ending, "status", "paused"))
        reply_problem(request, PROBLEM_GONE, "the sandbox %s was paused during this request",
                      sandbox_id(sandbox));
    else if (sandbox->client.state == CLIENT_ENDED)
        reply_gone(request, PROBLEM_GONE, sandbox_id(sandbox), sandbox->client.reason);
}

void request_call(struct request *request, request_listener *on_message, json_t *head,
                  const void *data, size_t size)
{
    json_auto_t *owned = must(head);
    struct error error;
    rpc_close(&request->call);
    request->on_message = on_message;
    request->resumes = request->sandbox->resumes;
    if (request->as_root)
        json_put(owned, "root", json_true());
    if (request->finished || client_call(&request->sandbox->client, &request->call,
                                         json_incref(owned), data, size, &error))
        return;
    if (error.code == ERROR_BUSY)
        reply_problem(request, PROBLEM_BUSY, "%s", error.message);
    else
        request->poll = request->poll ? request->poll : await_reason;
}

static void poll_outcome(struct request *request)
{
    const json_t *refusal = json_object_get(request->state, "refusal");
    if (refusal)
        reply_refusal(request, refusal);
    else if (json_object_get(request->state, "done"))
        request->on_outcome(request);
}

void request_await(struct request *request, json_t *outcome, request_handler *on_outcome)
{
    request->state = json_incref(outcome);
    request->on_outcome = on_outcome;
    request->poll = poll_outcome;
}

static void read_call(struct request *request)
{
    struct rpc_message message;
    while (!request->finished && request->out.size < RPC_FULL) {
        if (!rpc_next(&request->call, &message)) {
            if (request->call.hung_up && !request->poll)
                request->poll = await_reason;
            return;
        }
        request->next_keepalive = now_ms() + KEEPALIVE_MS;
        if (!field_is(message.head, "type", "refused"))
            request->on_message(request, &message);
        else if (field_count(message.head, "problem") == PROBLEM_GONE)
            continue; /* await_reason() answers */
        else if (request->upload)
            upload_on_refusal(request->upload, message.head);
        else
            reply_refusal(request, message.head);
    }
    rpc_forget(&request->call);
}

void request_advance(struct request *request)
{
    if (watch_is_open(&request->call.watch))
        read_call(request);
    if (request->upload)
        upload_advance(request);
    if (request->poll && !request->finished)
        request->poll(request);
    if (request->streaming && now_ms() >= request->next_keepalive) {
        request->next_keepalive = now_ms() + KEEPALIVE_MS;
        if (request->keepalive && request->out.size == 0)
            request->keepalive(request);
    }
    if (request->finished)
        rpc_close(&request->call);
}

void request_free(struct request *request)
{
    if (request->sandbox)
        request->sandbox->users--;
    if (request->tenant) {
        request->tenant->requests--;
        request->tenant->request_bytes -= request->charged;
    }
    if (request->response)
        MHD_destroy_response(request->response);
    watch_release(&request->hang_up);
    rpc_close(&request->call);
    json_decref(request->state);
    upload_free(request->upload);
    free(request->disposition);
    buffer_free(&request->body);
    buffer_free(&request->out);
    for (size_t i = 0; i < COUNT(request->partial_text); i++)
        buffer_free(&request->partial_text[i]);
    free(request);
}
