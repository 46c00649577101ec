#include "e2b/request.h"

#include <arpa/inet.h>
#include <microhttpd.h>
#include <stdarg.h>
#include <string.h>

#include "base/text.h"

#define PULSE_MS 25000
#define STREAM_BLOCK (32 * KIB)
#define RETRY_AFTER "1"
#define END_OF_STREAM 2 /* a flag of Connect's envelope */

static const struct {
    unsigned status;
    const char *code; /* Connect's */
} problems[PROBLEMS] = {
    [PROBLEM_INTERNAL] = {500, "internal"},
    [PROBLEM_INVALID] = {400, "invalid_argument"},
    [PROBLEM_UNAUTHENTICATED] = {401, "unauthenticated"},
    [PROBLEM_FORBIDDEN] = {403, "permission_denied"},
    [PROBLEM_NOT_FOUND] = {404, "not_found"},
    [PROBLEM_EXISTS] = {409, "already_exists"},
    [PROBLEM_TOO_LARGE] = {413, "out_of_range"},
    [PROBLEM_BUSY] = {429, "resource_exhausted"},
    [PROBLEM_NO_SPACE] = {507, "resource_exhausted"},
    [PROBLEM_LATE] = {504, "deadline_exceeded"},
    [PROBLEM_UNSUPPORTED] = {501, "unimplemented"},
    [PROBLEM_GONE] = {502, "unavailable"},
    [PROBLEM_DRAINING] = {503, "unavailable"},
};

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

void request_hold(struct request *request, struct box *box)
{
    request->box = box;
    box->users++;
}

static void set_status(struct request *request, unsigned status, const char *type)
{
    request->status = status;
    request->type = type;
    request->server->responses[status / 100]++;
}

/* Takes over `response`. */
static void answer(struct request *request, unsigned status, const char *type,
                   struct MHD_Response *response)
{
    set_status(request, status, type);
    request->response = must(response);
    request->finished = true;
}

static struct MHD_Response *hold(struct request *request, const struct buffer *body)
{
    request->response_size = body->size;
    return MHD_create_response_from_buffer(body->size, buffer_data(body), MHD_RESPMEM_MUST_COPY);
}

void reply_header(struct request *request, const char *name, const char *value)
{
    if (request->response)
        MHD_add_response_header(request->response, name, value);
}

void reply_bytes(struct request *request, unsigned status, const char *type,
                 const struct buffer *body)
{
    if (!request->status)
        answer(request, status, type, hold(request, body));
}

void reply_json(struct request *request, unsigned status, json_t *value)
{
    autobuffer struct buffer text = {0};
    if (value)
        json_append(&text, value, 0);
    reply_bytes(request, status, value ? "application/json" : NULL, &text);
    json_decref(value);
}

void reply_file(struct request *request, const char *type, int fd, uint64_t offset, uint64_t size)
{
    if (request->status)
        close_fd(&fd);
    else
        answer(request, 200, type, MHD_create_response_from_fd_at_offset64(size, fd, offset));
}

static ssize_t read_stream(void *owner, uint64_t position, char *data, size_t capacity)
{
    struct request *request = owner;
    size_t size = MIN(capacity, request->out.size);
    (void)position;
    if (size == 0 && request->broken)
        return MHD_CONTENT_READER_END_WITH_ERROR;
    if (size == 0 && request->finished)
        return MHD_CONTENT_READER_END_OF_STREAM;
    if (size == 0)
        daemon_suspend(request);
    memcpy(data, buffer_data(&request->out), size);
    buffer_consume(&request->out, size);
    if (request->out.size == 0 && request->out.capacity > 4 * RPC_FULL)
        buffer_free(&request->out);
    return (ssize_t)size;
}

void stream_begin(struct request *request, const char *type)
{
    if (request->status)
        return;
    request->streaming = true;
    request->next_pulse = now_ms() + PULSE_MS;
    set_status(request, 200, type);
}

/* A stream that is over before it has begun goes in one piece. */
struct MHD_Response *request_take_response(struct request *request)
{
    if (request->streaming && request->finished && !request->broken) {
        request->response = must(hold(request, &request->out));
        buffer_free(&request->out);
    } else if (request->streaming) {
        request->response = must(MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, STREAM_BLOCK,
                                                                   read_stream, request, NULL));
    }
    if (request->type)
        reply_header(request, "Content-Type", request->type);
    /* A file of the guest's must never be taken for a page. */
    reply_header(request, "X-Content-Type-Options", "nosniff");
    struct MHD_Response *response = request->response;
    request->response = NULL;
    request->taken = true;
    return response;
}

/* One SDK decodes each piece of a stream by itself, so no character may have two bytes. */
static void put(struct request *request, json_t *message, uint8_t flags)
{
    json_auto_t *owned = must(message);
    struct buffer *out = &request->out;
    if (request->finished)
        return;
    if (request->dialect == DIALECT_LINES) {
        json_append(out, owned, JSON_ENSURE_ASCII);
        buffer_append(out, "\n", 1);
        return;
    }
    uint32_t size = 0;
    buffer_append(out, &flags, sizeof flags);
    size_t start = out->size;
    buffer_append(out, &size, sizeof size);
    json_append(out, owned, 0);
    size = htonl((uint32_t)(out->size - start - sizeof size));
    memcpy(buffer_data(out) + start, &size, sizeof size);
}

void stream_put(struct request *request, json_t *message)
{
    put(request, message, 0);
}

void stream_end(struct request *request, json_t *last)
{
    if (last)
        put(request, last, END_OF_STREAM);
    request->finished = true;
}

static void end_stream_early(struct request *request, enum problem problem, json_t *text)
{
    if (request->dialect == DIALECT_CONNECT_STREAM) {
        stream_end(request, json_pack("{s:{s:s, s:O}}", "error", "code", problems[problem].code,
                                      "message", text));
    } else if (request->dialect == DIALECT_LINES) {
        stream_put(request, json_pack("{s:s, s:s, s:O, s:s}", "type", "error", "name",
                                      "SandboxError", "value", text, "traceback", ""));
        stream_end(request, json_pack("{s:s}", "type", "unexpected_end_of_execution"));
    } else if (!request->finished) {
        request->finished = request->broken = true;
    }
}

void reply_problem(struct request *request, enum problem problem, const char *format, ...)
{
    char message[1200];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    json_auto_t *text = json_text(message);
    unsigned status = problems[problem].status;
    /* The client of a stream reads no message from any other status. */
    if (request->dialect == DIALECT_CONNECT_STREAM && problem != PROBLEM_GONE &&
        problem != PROBLEM_UNAUTHENTICATED)
        stream_begin(request, "application/connect+json");
    if (request->streaming)
        end_stream_early(request, problem, text);
    if (request->status)
        return;

    if (request->dialect == DIALECT_LINES)
        reply_bytes(request, status, "text/plain; charset=utf-8",
                    &(struct buffer){(char *)json_string_value(text), 0, json_string_length(text)});
    else
        reply_json(request, status,
                   json_pack("{s:o, s:O}", "code",
                             request->dialect == DIALECT_REST ? json_integer(status)
                                                              : json_string(problems[problem].code),
                             "message", text));
    if (problem == PROBLEM_BUSY || problem == PROBLEM_DRAINING)
        reply_header(request, "Retry-After", RETRY_AFTER);
}

void reply_gone(struct request *request, enum problem problem, const char *id, const char *reason)
{
    reply_problem(request, problem, "the sandbox %s has ended, because %s", id, reason);
}

void reply_with_answer(struct request *request, const struct rpc_message *parcel)
{
    json_t *value = json_object_get(parcel->head, "answer");
    if (field_is(parcel->head, "type", "end"))
        reply_json(request, 200, value ? json_incref(value) : json_object());
}

/* The keeper hangs up before it has said why, if it is killed or is already on its way out. */
static void await_reason(struct request *request)
{
    const struct box *box = request->box;
    if (box->client.state == CLIENT_ENDED)
        reply_gone(request, PROBLEM_GONE, box_id(box), box->client.reason);
}

void request_call(struct request *request, request_listener *hear, json_t *head, const void *data,
                  size_t size)
{
    json_auto_t *owned = must(head);
    struct error error;
    rpc_close(&request->call);
    request->hear = hear;
    if (request->finished ||
        client_call(&request->box->client, &request->call, json_incref(owned), data, size, &error))
        return;
    if (error.code == ERROR_BUSY)
        reply_problem(request, PROBLEM_BUSY, "%s", error.message);
    else
        request->watch = request->watch ? request->watch : await_reason;
}

static void hear_call(struct request *request)
{
    struct rpc_message parcel;
    while (!request->finished && request->out.size < RPC_FULL) {
        if (!rpc_next(&request->call, &parcel)) {
            if (request->call.hung_up && !request->watch)
                request->watch = await_reason;
            return;
        }
        enum problem problem = (enum problem)(field_count(parcel.head, "problem") % PROBLEMS);
        request->next_pulse = now_ms() + PULSE_MS;
        if (!field_is(parcel.head, "type", "refused"))
            request->hear(request, &parcel);
        else if (problem != PROBLEM_GONE)
            reply_problem(request, problem, "%s", field_text(parcel.head, "message"));
    }
    rpc_forget(&request->call);
}

void request_advance(struct request *request)
{
    if (watch_is_open(&request->call.watch))
        hear_call(request);
    if (request->watch && !request->finished)
        request->watch(request);
    if (request->streaming && now_ms() >= request->next_pulse) {
        request->next_pulse = now_ms() + PULSE_MS;
        if (request->pulse && request->out.size == 0)
            request->pulse(request);
    }
    if (request->finished)
        rpc_close(&request->call);
}

void request_free(struct request *request)
{
    if (request->box)
        request->box->users--;
    if (request->tenant) {
        request->tenant->requests--;
        request->tenant->request_bytes -= request->charged;
    }
    if (request->response)
        MHD_destroy_response(request->response);
    watch_release(&request->hang_up);
    rpc_close(&request->call);
    json_decref(request->json);
    json_decref(request->notes);
    buffer_free(&request->body);
    buffer_free(&request->out);
    for (size_t i = 0; i < COUNT(request->scraps); i++)
        buffer_free(&request->scraps[i]);
    free(request);
}
