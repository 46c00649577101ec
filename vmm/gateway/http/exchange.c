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
    struct buffer sent;             /* the part of the first head that was forwarded early */
    struct buffer scrubbed, framed; /* a piece of a message, after each of these steps */
    bool replying;                  /* the guest has part of a reply, and cannot be given another */
    bool upgraded, last;            /* if `last`, no request may follow this one */
    bool maybe_truncated;           /* the server ended the reply by closing, but not cleanly */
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
    /* The rest of the request is read and discarded, because most clients read no reply until they
     * have sent all of it. */
    guest->wants_read = true;
    int64_t deadline = now_ms() + LINGER_MS;
    while (!(guest->read_closed && guest->write_closed) && stream_wait(guest, NULL, deadline))
        buffer_consume(&guest->in, guest->in.size);
}

static void clear(struct buffer *buffer)
{
    buffer_consume(buffer, buffer->size);
}

static bool forward_request_head(struct exchange *exchange)
{
    struct connection *connection = exchange->connection;
    struct buffer *framed = &exchange->framed, *sent = &exchange->sent;
    if (!inspect_request(connection, &exchange->request, &exchange->scrubber, framed))
        return false;
    if (sent->size > framed->size ||
        memcmp(buffer_data(sent), buffer_data(framed), sent->size) != 0)
        return connection_deny(connection, REASON_UNINSPECTABLE, "its request line is malformed");
    buffer_consume(framed, sent->size);
    buffer_free(sent);
    exchange->reply.bodiless = exchange->request.parser.method == HTTP_HEAD;
    return true;
}

static bool forward_request(struct exchange *exchange)
{
    struct connection *connection = exchange->connection;
    struct http *request = &exchange->request;
    while (!request->has_ended) {
        enum http_step step = http_read(request, &connection->guest.in);
        if (step == HTTP_STEP_MALFORMED)
            return connection_deny(connection, REASON_UNINSPECTABLE,
                                   "its request is not well-formed HTTP/1");
        if (step == HTTP_STEP_HEAD && !forward_request_head(exchange))
            return false;
        if (!secret_check_stream(connection, buffer_data(&request->body), request->body.size))
            return false;
        http_write_body(request, &request->body, &exchange->framed);
        if (step == HTTP_STEP_END)
            http_write_end(request, &exchange->framed);
        stream_take(&connection->server, &exchange->framed);
        if (step == HTTP_STEP_MORE)
            break;
    }
    return true;
}

/* Denies the connection for a fault of the server's. */
static bool refuse_reply(struct exchange *exchange, const char *problem)
{
    return connection_deny(exchange->connection, REASON_UNINSPECTABLE_REPLY, "%s", problem);
}

static bool forward_reply_head(struct exchange *exchange)
{
    const char *problem = inspect_reply(exchange->connection, &exchange->request, &exchange->reply);
    if (problem)
        return refuse_reply(exchange, problem);
    http_write_head(&exchange->reply, "", &exchange->scrubbed);
    scrub_pass(&exchange->scrubber, &exchange->scrubbed, true, &exchange->framed);
    clear(&exchange->scrubbed);
    exchange->replying = true;
    return true;
}

static void forward_reply_body(struct exchange *exchange)
{
    struct http *reply = &exchange->reply;
    struct buffer *piece = &reply->body;
    if (exchange->connection->decision.has_secret) {
        scrub_pass(&exchange->scrubber, piece, reply->has_ended, &exchange->scrubbed);
        clear(piece);
        piece = &exchange->scrubbed;
    }
    http_write_body(reply, piece, &exchange->framed);
    if (reply->has_ended)
        http_write_end(reply, &exchange->framed);
    stream_take(&exchange->connection->guest, &exchange->framed);
}

static void end_reply(struct exchange *exchange)
{
    struct http *reply = &exchange->reply;
    unsigned status = reply->parser.status_code;
    if (status == HTTP_STATUS_SWITCHING_PROTOCOLS) {
        exchange->upgraded = exchange->last = true;
    } else if (status / 100 == 1) { /* an interim reply: the final one is still to come */
        http_reset(reply);
        reply->bodiless = exchange->request.parser.method == HTTP_HEAD;
        exchange->replying = false;
    } else {
        exchange->last = !reply->keep_alive || !exchange->request.keep_alive;
    }
}

static bool forward_reply(struct exchange *exchange)
{
    struct stream *server = &exchange->connection->server;
    struct http *reply = &exchange->reply;
    enum http_step step = HTTP_STEP_HEAD;
    while (exchange->request.has_head && !reply->has_ended && step != HTTP_STEP_MORE) {
        step = http_read(reply, &server->in);
        if (step == HTTP_STEP_MALFORMED)
            return refuse_reply(exchange, "the reply is not well-formed HTTP/1");
        if (step == HTTP_STEP_HEAD && !forward_reply_head(exchange))
            return false;
        if (step == HTTP_STEP_MORE && server->read_closed && http_ends_with_input(reply)) {
            reply->has_ended = true;
            exchange->maybe_truncated = server->truncated;
        }
        forward_reply_body(exchange);
        if (reply->has_ended)
            end_reply(exchange);
    }
    return true;
}

/* Forwards as much of the requests and replies as has been received. */
static bool advance(struct exchange *exchange)
{
    for (;;) {
        /* Bytes that the server sent with no request pending must not be taken for the reply to the
         * next request. */
        if (!exchange->request.has_head && exchange->connection->server.in.size > 0)
            exchange->last = true;
        if (exchange->last)
            return true;
        if (!forward_request(exchange) || !forward_reply(exchange))
            return false;
        if (exchange->last || !exchange->request.has_ended || !exchange->reply.has_ended)
            return true;
        http_reset(&exchange->request);
        http_reset(&exchange->reply);
        exchange->replying = false;
    }
}

/* Returns false if the connection ends with a denial or a failure. */
static bool relay_messages(struct exchange *exchange)
{
    struct connection *connection = exchange->connection;
    struct stream *guest = &connection->guest, *server = &connection->server;
    const struct http *request = &exchange->request, *reply = &exchange->reply;
    do {
        if (!advance(exchange))
            return false;
        bool reply_is_due = request->has_head && !reply->has_ended;
        if (server->read_closed && reply_is_due)
            return connection_fail(connection, "the server hung up before the end of its reply");
        if (exchange->last || server->read_closed || (guest->read_closed && !request->has_head))
            return true;
        /* A half-close after a whole request is forwarded only over plain TCP, because many servers
         * take TLS's close_notify for the end of both directions. */
        if (guest->read_closed && (!request->has_ended || (guest->in.size == 0 && !server->tls)))
            stream_finish(server, request->has_ended);
        if (guest->read_closed && guest->write_closed && server->out.size == 0)
            return true;
        guest->wants_read = stream_has_room(server) && guest->in.size < STREAM_CHUNK;
        server->wants_read = stream_has_room(guest) && server->in.size < STREAM_CHUNK;
    } while (connection_wait(connection, NEVER));
    return false;
}

/* Delivers the rest of the last reply, however slowly the guest reads. What the guest still sends
 * is discarded, since a client that is blocked in sending would never read the reply. */
static void drain_and_close(struct connection *connection, bool whole)
{
    struct stream *guest = &connection->guest;
    stream_close(&connection->server);
    stream_finish(guest, whole);
    guest->wants_read = true;
    while (!guest->write_closed && stream_wait(guest, NULL, NEVER))
        buffer_consume(&guest->in, guest->in.size);
}

bool exchange_run(struct connection *connection, size_t sent)
{
    autofree struct exchange *exchange = must(calloc(1, sizeof *exchange));
    exchange->connection = connection;
    http_open(&exchange->request, HTTP_REQUEST);
    http_open(&exchange->reply, HTTP_RESPONSE);
    buffer_append(&exchange->sent, buffer_data(&connection->guest.in), sent);

    bool orderly = relay_messages(exchange);
    if (!orderly && !exchange->replying && connection->reason)
        exchange_refuse(connection);
    else if (!exchange->upgraded)
        drain_and_close(connection, orderly && !exchange->maybe_truncated);

    http_close(&exchange->request);
    http_close(&exchange->reply);
    scrub_free(&exchange->scrubber);
    buffer_free(&exchange->sent);
    buffer_free(&exchange->scrubbed);
    buffer_free(&exchange->framed);
    return exchange->upgraded;
}
