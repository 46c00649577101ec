/* A request's answer: a whole body, a stream, or an error in the form of its protocol. */
#include <arpa/inet.h>
#include <microhttpd.h>
#include <stdarg.h>
#include <string.h>

#include "base/utf8.h"
#include "e2b/request.h"

#define STREAM_BLOCK (32 * KIB)
#define STRING_STEP (64 * KIB)
#define MAX_MESSAGE 1200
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
    [PROBLEM_BAD_GATEWAY] = {502, "unavailable"},
};

unsigned problem_status(uint64_t problem)
{
    return problems[problem % PROBLEMS].status;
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

/* The response takes over the memory of `body`, none of which may have been consumed. */
static struct MHD_Response *make_response(struct request *request, struct buffer *body)
{
    request->response_size = body->size;
    struct MHD_Response *response =
        MHD_create_response_from_buffer(body->size, body->memory, MHD_RESPMEM_MUST_FREE);
    *body = (struct buffer){0};
    return response;
}

void reply_header(struct request *request, const char *name, const char *value)
{
    if (request->response)
        MHD_add_response_header(request->response, name, value);
}

void reply_bytes(struct request *request, unsigned status, const char *type, struct buffer *body)
{
    if (!request->status)
        answer(request, status, type, make_response(request, body));
}

void reply_json(struct request *request, unsigned status, json_t *value)
{
    autobuffer struct buffer text = {0};
    if (value)
        json_append(&text, value, 0);
    reply_bytes(request, status, value ? "application/json" : NULL, &text);
    json_release(value);
}

void reply_with_nothing(struct request *request)
{
    reply_json(request, 204, NULL);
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
        http_suspend(request);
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
    request->next_keepalive = now_ms() + KEEPALIVE_MS;
    set_status(request, 200, type);
}

struct MHD_Response *stream_make_response(struct request *request, uint64_t size)
{
    return must(MHD_create_response_from_callback(size, STREAM_BLOCK, read_stream, request, NULL));
}

void stream_relay(struct request *request, unsigned status, struct MHD_Response *response)
{
    request->streaming = true;
    request->response = must(response);
    set_status(request, status, NULL);
}

/* A stream that has ended before its first byte was sent is sent as a plain body. */
struct MHD_Response *request_take_response(struct request *request)
{
    bool is_relayed = request->streaming && request->response;
    if (request->streaming && !is_relayed)
        request->response = request->finished && !request->broken
                                ? must(make_response(request, &request->out))
                                : stream_make_response(request, MHD_SIZE_UNKNOWN);
    if (request->type)
        reply_header(request, "Content-Type", request->type);
    if (request->disposition && request->status == 200)
        reply_header(request, "Content-Disposition", request->disposition);
    /* A signed URL is its own credential, and is meant for a page of any origin. */
    if (request->is_signed)
        reply_header(request, "Access-Control-Allow-Origin", "*");
    /* A browser must never take a file from the guest for a page of the API's origin. */
    if (!is_relayed)
        reply_header(request, "X-Content-Type-Options", "nosniff");
    struct MHD_Response *response = request->response;
    request->response = NULL;
    request->taken = true;
    return response;
}

/* jansson would scan a long string in one go, during which the fiber could not pause. */
static void append_string(struct buffer *line, const char *text, size_t size)
{
    buffer_append(line, "\"", 1);
    for (size_t step; size > 0; text += step, size -= step) {
        step = size > STRING_STEP ? utf8_whole(text, STRING_STEP) : size;
        json_auto_t *piece = must(json_stringn_nocheck(text, step));
        autobuffer struct buffer quoted = {0};
        json_append(&quoted, piece, JSON_ENSURE_ASCII);
        buffer_append(line, buffer_data(&quoted) + 1, quoted.size - 2);
    }
    buffer_append(line, "\"", 1);
}

/* One SDK decodes each piece of a stream by itself, so a line has only ASCII. */
static void append_line(struct buffer *line, json_t *object)
{
    const char *key, *separator = "";
    json_t *value;
    buffer_append(line, "{", 1);
    json_object_foreach (object, key, value) {
        buffer_append(line, separator, strlen(separator));
        separator = ",";
        append_string(line, key, strlen(key));
        buffer_append(line, ":", 1);
        if (json_is_string(value))
            append_string(line, json_string_value(value), json_string_length(value));
        else
            json_append(line, value, JSON_ENSURE_ASCII);
    }
    buffer_append(line, "}\n", 2);
}

static void put(struct request *request, json_t *message, uint8_t flags)
{
    json_auto_t *owned = must(message);
    autobuffer struct buffer text = {0}; /* `out` may change while the fiber pauses */
    if (request->finished)
        return;
    if (request->protocol == PROTOCOL_LINES) {
        append_line(&text, owned);
    } else {
        buffer_append(&text, (uint8_t[ENVELOPE_SIZE]){flags}, ENVELOPE_SIZE);
        json_append(&text, owned, 0);
        uint32_t size = htonl((uint32_t)(text.size - ENVELOPE_SIZE));
        memcpy(buffer_data(&text) + sizeof flags, &size, sizeof size);
    }
    if (!request->finished)
        buffer_move(&text, &request->out);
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
    if (request->protocol == PROTOCOL_CONNECT_STREAM) {
        stream_end(request, json_pack("{s:{s:s, s:O}}", "error", "code", problems[problem].code,
                                      "message", text));
        return;
    }
    if (request->protocol == PROTOCOL_LINES)
        stream_put(request, json_pack("{s:s, s:s, s:O, s:s}", "type", "error", "name",
                                      "SandboxError", "value", text, "traceback", ""));
    /* The SDKs take an error line for the cell's own. They raise the error of a killed sandbox only
     * if the connection is cut. */
    if (request->protocol == PROTOCOL_LINES && problem != PROBLEM_GONE)
        stream_end(request, json_pack("{s:s}", "type", "unexpected_end_of_execution"));
    else if (!request->finished)
        request->finished = request->broken = true;
}

void reply_refusal(struct request *request, const json_t *refusal)
{
    enum problem problem = (enum problem)(field_count(refusal, "problem") % PROBLEMS);
    const char *message = field_text(refusal, "message");
    json_auto_t *text = json_bytes(message, strnlen(message, MAX_MESSAGE));
    autobuffer struct buffer plain = {0};
    buffer_append(&plain, json_string_value(text), json_string_length(text));
    unsigned status = problems[problem].status;
    /* The client of a stream reads no message from any other status. */
    if (request->protocol == PROTOCOL_CONNECT_STREAM && problem != PROBLEM_GONE &&
        problem != PROBLEM_UNAUTHENTICATED)
        stream_begin(request, "application/connect+json");
    if (request->streaming)
        end_stream_early(request, problem, text);
    if (request->status)
        return;

    if (request->protocol == PROTOCOL_LINES)
        reply_bytes(request, status, "text/plain; charset=utf-8", &plain);
    else
        reply_json(request, status,
                   json_pack("{s:o, s:O}", "code",
                             request->protocol == PROTOCOL_REST
                                 ? json_integer(status)
                                 : json_string(problems[problem].code),
                             "message", text));
    if (problem == PROBLEM_BUSY || problem == PROBLEM_DRAINING)
        reply_header(request, "Retry-After", RETRY_AFTER);
}

void reply_problem(struct request *request, enum problem problem, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    json_auto_t *refusal = refusal_describe(problem, format, arguments);
    va_end(arguments);
    reply_refusal(request, refusal);
}

void reply_gone(struct request *request, enum problem problem, const char *id, const char *reason)
{
    reply_problem(request, problem,
                  "the sandbox %s " SANDBOX_NOT_FOUND ": it has ended, because %s", id, reason);
}

void reply_with_answer(struct request *request, const struct rpc_message *message)
{
    json_t *value = json_object_get(message->head, "answer");
    if (field_is(message->head, "type", "end"))
        reply_json(request, 200, value ? json_incref(value) : json_object());
}
