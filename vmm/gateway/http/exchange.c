#include "gateway/http/exchange.h"

#include <stdio.h>
#include <string.h>

#include "base/loop.h"
#include "gateway/http/inspect.h"
#include "gateway/http/secret.h"

#define LINGER_MS 2000

struct exchange {
    struct connection *connection;
    struct http request, reply;
    struct scrubber scrubber;
    struct buffer sent;         /* of the first head, before it was known to be one */
    struct buffer clean, frame; /* a piece of a message after scrubbing, and after framing */
    bool replying;              /* the guest has part of a reply, and cannot be given another */
    bool upgraded, last;        /* no request follows this one */
    bool doubtful;              /* the reply ended with a connection that was cut */
};

void exchange_refuse(struct connection *connection)
{
    bool servers_fault = gateway_blames_server(connection->reason);
    char body[GATEWAY_HOST_SIZE + sizeof connection->text + 64], head[160];
    snprintf(body, sizeof body, "mvbox: policy denied %s: %s\n", connection->target.host.name,
             connection->text);
    snprintf(head, sizeof head,
             "HTTP/1.1 %s\r\nContent-Type: text/plain\r\nContent-Length: %zu\r\n"
             "Connection: close\r\n\r\n",
             servers_fault ? "502 Bad Gateway" : "403 Forbidden", strlen(body));

    struct stream *guest = &connection->guest;
    stream_close(&connection->server);
    stream_write(guest, head, strlen(head));
    stream_write(guest, body, strlen(body));
    stream_finish(guest, true);
    /* Most clients read no reply until they have sent all of their request. */
    guest->wanted = true;
    int64_t deadline = now_ms() + LINGER_MS;
    while (!(guest->ended && guest->deaf) && stream_wait(guest, NULL, deadline))
        buffer_consume(&guest->in, guest->in.size);
}

static void empty(struct buffer *buffer)
{
    buffer_consume(buffer, buffer->size);
}

static bool pass_request_head(struct exchange *exchange)
{
    struct connection *connection = exchange->connection;
    struct buffer *frame = &exchange->frame, *sent = &exchange->sent;
    if (!inspect_request(connection, &exchange->request, &exchange->scrubber, frame))
        return false;
    if (sent->size > frame->size || memcmp(buffer_data(sent), buffer_data(frame), sent->size) != 0)
        return connection_deny(connection, REASON_UNINSPECTABLE, "its request line is malformed");
    buffer_consume(frame, sent->size);
    buffer_free(sent);
    exchange->reply.bodiless = exchange->request.parser.method == HTTP_HEAD;
    return true;
}

static bool pass_request(struct exchange *exchange)
{
    struct connection *connection = exchange->connection;
    struct http *request = &exchange->request;
    while (!request->has_ended) {
        enum http_step step = http_read(request, &connection->guest.in);
        if (step == HTTP_STEP_MALFORMED)
            return connection_deny(connection, REASON_UNINSPECTABLE,
                                   "its request is not well-formed HTTP/1");
        if (step == HTTP_STEP_HEAD && !pass_request_head(exchange))
            return false;
        if (!secret_check_stream(connection, buffer_data(&request->body), request->body.size))
            return false;
        http_write_body(request, &request->body, &exchange->frame);
        if (step == HTTP_STEP_END)
            http_write_end(request, &exchange->frame);
        stream_take(&connection->server, &exchange->frame);
        if (step == HTTP_STEP_MORE)
            break;
    }
    return true;
}

/* The fault is the server's, and nothing more that it says can be trusted to be framed. */
static bool refuse_reply(struct exchange *exchange, const char *problem)
{
    exchange->connection->server.cut = true;
    return connection_deny(exchange->connection, REASON_UNINSPECTABLE_REPLY, "%s", problem);
}

static bool pass_reply_head(struct exchange *exchange)
{
    const char *problem = inspect_reply(exchange->connection, &exchange->request, &exchange->reply);
    if (problem)
        return refuse_reply(exchange, problem);
    http_write_head(&exchange->reply, "", &exchange->clean);
    scrub_pass(&exchange->scrubber, &exchange->clean, true, &exchange->frame);
    empty(&exchange->clean);
    exchange->replying = true;
    return true;
}

static void pass_reply_body(struct exchange *exchange)
{
    struct http *reply = &exchange->reply;
    struct buffer *piece = &reply->body;
    if (exchange->connection->verdict.bound) {
        scrub_pass(&exchange->scrubber, piece, reply->has_ended, &exchange->clean);
        empty(piece);
        piece = &exchange->clean;
    }
    http_write_body(reply, piece, &exchange->frame);
    if (reply->has_ended)
        http_write_end(reply, &exchange->frame);
    stream_take(&exchange->connection->guest, &exchange->frame);
}

static void end_reply(struct exchange *exchange)
{
    struct http *reply = &exchange->reply;
    unsigned status = reply->parser.status_code;
    if (status == HTTP_STATUS_SWITCHING_PROTOCOLS) {
        exchange->upgraded = exchange->last = true;
    } else if (status / 100 == 1) { /* the real reply is still to come */
        http_reset(reply);
        reply->bodiless = exchange->request.parser.method == HTTP_HEAD;
        exchange->replying = false;
    } else {
        exchange->last = !reply->keep_alive || !exchange->request.keep_alive;
    }
}

static bool pass_reply(struct exchange *exchange)
{
    struct stream *server = &exchange->connection->server;
    struct http *reply = &exchange->reply;
    enum http_step step = HTTP_STEP_HEAD;
    while (exchange->request.has_head && !reply->has_ended && step != HTTP_STEP_MORE) {
        step = http_read(reply, &server->in);
        if (step == HTTP_STEP_MALFORMED)
            return refuse_reply(exchange, "the reply is not well-formed HTTP/1");
        if (step == HTTP_STEP_HEAD && !pass_reply_head(exchange))
            return false;
        if (step == HTTP_STEP_MORE && server->ended && http_ends_with_input(reply)) {
            reply->has_ended = true;
            exchange->doubtful = server->cut;
        }
        pass_reply_body(exchange);
        if (reply->has_ended)
            end_reply(exchange);
    }
    return true;
}

/* Does all that the bytes at hand allow. */
static bool advance(struct exchange *exchange)
{
    for (;;) {
        /* What a server says unasked must not pass for the reply to the next request. */
        if (!exchange->request.has_head && exchange->connection->server.in.size > 0)
            exchange->last = true;
        if (exchange->last)
            return true;
        if (!pass_request(exchange) || !pass_reply(exchange))
            return false;
        if (exchange->last || !exchange->request.has_ended || !exchange->reply.has_ended)
            return true;
        http_reset(&exchange->request);
        http_reset(&exchange->reply);
        exchange->replying = false;
    }
}

/* Returns false if it ends on a denial or a failure. */
static bool converse(struct exchange *exchange)
{
    struct connection *connection = exchange->connection;
    struct stream *guest = &connection->guest, *server = &connection->server;
    const struct http *request = &exchange->request, *reply = &exchange->reply;
    do {
        if (!advance(exchange))
            return false;
        bool reply_is_due = request->has_head && !reply->has_ended;
        if (server->ended && reply_is_due)
            return connection_fail(connection, "the server hung up before the end of its reply");
        if (exchange->last || server->ended || (guest->ended && !request->has_head))
            return true;
        /* Many servers take TLS's farewell for the end of both directions. */
        if (guest->ended && (!request->has_ended || (guest->in.size == 0 && !server->tls)))
            stream_finish(server, request->has_ended);
        if (guest->ended && guest->deaf && server->out.size == 0)
            return true;
        guest->wanted = stream_has_room(server) && guest->in.size < STREAM_CHUNK;
        server->wanted = stream_has_room(guest) && server->in.size < STREAM_CHUNK;
    } while (connection_wait(connection, NEVER));
    return false;
}

/* Delivers the rest of the last reply, however slowly the guest takes it. A guest that is
 * still sending would never take it, unless that is read and dropped. */
static void wind_down(struct connection *connection, bool whole)
{
    struct stream *guest = &connection->guest;
    stream_close(&connection->server);
    stream_finish(guest, whole);
    guest->wanted = true;
    while (!guest->deaf && stream_wait(guest, NULL, NEVER))
        buffer_consume(&guest->in, guest->in.size);
}

bool exchange_run(struct connection *connection, size_t sent)
{
    autofree struct exchange *exchange = must(calloc(1, sizeof *exchange));
    exchange->connection = connection;
    http_open(&exchange->request, HTTP_REQUEST);
    http_open(&exchange->reply, HTTP_RESPONSE);
    buffer_append(&exchange->sent, buffer_data(&connection->guest.in), sent);

    bool orderly = converse(exchange);
    if (!orderly && !exchange->replying && connection->reason)
        exchange_refuse(connection);
    else if (!exchange->upgraded)
        wind_down(connection, orderly && !exchange->doubtful);

    http_close(&exchange->request);
    http_close(&exchange->reply);
    scrub_free(&exchange->scrubber);
    buffer_free(&exchange->sent);
    buffer_free(&exchange->clean);
    buffer_free(&exchange->frame);
    return exchange->upgraded;
}
