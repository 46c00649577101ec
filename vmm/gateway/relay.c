#include "gateway/relay.h"

#include <ctype.h>
#include <string.h>
#include <sys/socket.h>

#include "base/loop.h"
#include "gateway/client_hello.h"
#include "gateway/dial.h"
#include "gateway/http/exchange.h"
#include "gateway/http/http.h"
#include "gateway/http/secret.h"

#define HANDSHAKE_TIMEOUT_MS 30000
#define MAX_METHOD 32
#define HTTP2_PREFACE "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" /* RFC 9113, section 3.4 */

enum protocol {
    PROTOCOL_NONE, /* the connection ended, or was denied */
    PROTOCOL_UNKNOWN_YET,
    PROTOCOL_TLS,
    PROTOCOL_HTTP,
    PROTOCOL_OTHER
};

static bool must_inspect(const struct connection *connection)
{
    return connection->decision.has_secret || connection->decision.narrowed;
}

/* Forwards all that `from` has received, and also its end of file. */
static void forward(struct stream *from, struct stream *to)
{
    stream_take(to, &from->in);
    if (from->read_closed)
        stream_finish(to, !from->truncated);
    from->wants_read = stream_has_room(to);
}

/* Relays bytes both ways, until neither side can be written to any more. If they are `plaintext`,
 * the guest's bytes are searched for placeholders and decoys. */
static void relay_bytes(struct connection *connection, bool plaintext)
{
    struct stream *guest = &connection->guest, *server = &connection->server;
    do {
        if (plaintext && !secret_check_stream(connection, buffer_data(&guest->in), guest->in.size))
            return;
        forward(guest, server);
        forward(server, guest);
        /* Once the guest has stopped reading, more of the server's data would only be discarded. */
        server->wants_read &= !guest->write_closed;
    } while (!(guest->write_closed && server->write_closed) && connection_wait(connection, NEVER));
}

/* Classifies a connection by its first line. Anything that a lenient server might take for a
 * request counts as HTTP, and must then be well-formed. The exact preface of HTTP/2 is the
 * exception: it was designed to make HTTP/1 servers give up. */
static enum protocol classify_line(const char *data, size_t size)
{
    if (memcmp(data, HTTP2_PREFACE, MIN(size, strlen(HTTP2_PREFACE))) == 0)
        return size < strlen(HTTP2_PREFACE) ? PROTOCOL_UNKNOWN_YET : PROTOCOL_OTHER;
    const char *newline = memchr(data, '\n', size);
    if (!newline && size <= HTTP_MAX_HEAD)
        return PROTOCOL_UNKNOWN_YET;
    if (!newline) {
        const char *space = memchr(data, ' ', MAX_METHOD);
        bool has_target = space && (space[1] == '/' || !strncasecmp(space + 1, "http", 4));
        return has_target && isalpha((uint8_t)*data) ? PROTOCOL_HTTP : PROTOCOL_OTHER;
    }
    for (const char *at = data; newline - at > 6; at++) {
        if (isspace((uint8_t)*at) && !strncasecmp(at + 1, "HTTP/", 5) && isdigit((uint8_t)at[6]))
            return PROTOCOL_HTTP;
    }
    return PROTOCOL_OTHER;
}

/* Forwards an unfinished first line, because the client of another protocol may be waiting for an
 * answer to it. That is safe, since an HTTP server does nothing before the line ends. The line also
 * stays in the guest's queue, to be classified; *sent counts how much of it has been forwarded. */
static enum protocol forward_first_line(struct connection *connection, size_t *sent)
{
    struct stream *guest = &connection->guest, *server = &connection->server;
    size_t blank = 0;
    while (blank < guest->in.size && isspace((uint8_t)buffer_data(&guest->in)[blank]))
        blank++;
    stream_write(server, buffer_data(&guest->in), blank);
    buffer_consume(&guest->in, blank);

    const char *data = buffer_data(&guest->in);
    enum protocol protocol = classify_line(data, guest->in.size);
    if (protocol != PROTOCOL_UNKNOWN_YET)
        return protocol;
    if (!secret_check_stream(connection, data + *sent, guest->in.size - *sent))
        return PROTOCOL_NONE;
    stream_write(server, data + *sent, guest->in.size - *sent);
    *sent = guest->in.size;
    return guest->read_closed ? PROTOCOL_OTHER : PROTOCOL_UNKNOWN_YET;
}

/* Waits until the guest's first bytes show its protocol. If the server speaks first, as in SMTP,
 * its bytes are forwarded meanwhile, unless the connection must be inspected. */
static enum protocol detect_protocol(struct connection *connection, size_t *sent)
{
    struct stream *guest = &connection->guest, *server = &connection->server;
    bool inspect = must_inspect(connection), begun = false;
    do {
        if (!begun && guest->in.size > 0) {
            if (*buffer_data(&guest->in) == HELLO_RECORD_TYPE)
                return PROTOCOL_TLS;
            if (inspect)
                return PROTOCOL_HTTP;
            begun = true;
        }
        if (inspect) {
            if (guest->read_closed || server->read_closed)
                return PROTOCOL_NONE;
            server->wants_read = server->in.size == 0;
        } else {
            enum protocol protocol = forward_first_line(connection, sent);
            if (protocol != PROTOCOL_UNKNOWN_YET)
                return protocol;
            forward(server, guest);
        }
        guest->wants_read = stream_has_room(server);
    } while (!(guest->write_closed && server->write_closed) && connection_wait(connection, NEVER));
    return PROTOCOL_NONE;
}

static bool check_client_hello(struct connection *connection)
{
    struct stream *guest = &connection->guest;
    struct host name;
    enum hello_result result;
    guest->wants_read = true;
    connection->server.wants_read = false;
    while ((result = client_hello_parse(buffer_data(&guest->in), guest->in.size, &name)) ==
           HELLO_INCOMPLETE) {
        if (guest->read_closed || !connection_wait(connection, NEVER))
            return connection_fail(connection, "the guest did not finish its TLS ClientHello");
    }
    if (result == HELLO_MALFORMED)
        return connection_deny(connection, REASON_UNINSPECTABLE,
                               "its TLS ClientHello is malformed");
    return result == HELLO_NAMELESS || connection_check_name(connection, "TLS server name", &name);
}

static bool handshake(struct connection *connection, struct stream *stream, SSL *session,
                      int64_t deadline)
{
    if (!session)
        return false;
    stream_start_tls(stream, session);
    connection->guest.wants_read = connection->server.wants_read = false;
    stream->wants_read = true;
    while (!SSL_is_init_finished(session)) {
        if (stream->read_closed || !connection_wait(connection, deadline))
            return false;
    }
    return true;
}

static bool verify_server(struct connection *connection)
{
    SSL *session = tls_connect_to(&connection->gateway->tls, &connection->target.host);
    if (handshake(connection, &connection->server, session, now_ms() + HANDSHAKE_TIMEOUT_MS))
        return true;
    long result = session ? SSL_get_verify_result(session) : X509_V_OK;
    return connection_deny(connection, REASON_UNVERIFIED_SERVER, "cannot verify the server: %s",
                           result == X509_V_OK ? "the TLS handshake failed"
                                               : X509_verify_cert_error_string(result));
}

/* The handshake with the guest comes first, so that a server that cannot be verified can be
 * reported to the guest in an HTTP reply. */
static bool terminate_tls(struct connection *connection)
{
    SSL *session = tls_accept_as(&connection->gateway->tls, &connection->target.host);
    if (!handshake(connection, &connection->guest, session, NEVER)) {
        stream_finish(&connection->guest, false);
        return connection_fail(connection, "the guest's TLS handshake failed: does its program "
                                           "trust the task's CA, and speak HTTP/1.1?");
    }
    if (verify_server(connection))
        return true;
    exchange_refuse(connection);
    return false;
}

static void relay_by_protocol(struct connection *connection)
{
    size_t sent = 0;
    switch (detect_protocol(connection, &sent)) {
    case PROTOCOL_TLS:
        if (!check_client_hello(connection))
            return;
        if (!must_inspect(connection))
            relay_bytes(connection, false);
        else if (terminate_tls(connection) && exchange_run(connection, 0))
            relay_bytes(connection, true);
        return;
    case PROTOCOL_HTTP:
        if (connection->decision.has_secret) {
            connection_deny(connection, REASON_CLEAR_TEXT, "a secret's host needs TLS");
            exchange_refuse(connection);
        } else if (exchange_run(connection, sent)) {
            relay_bytes(connection, true);
        }
        return;
    case PROTOCOL_OTHER:
        buffer_consume(&connection->guest.in, sent);
        relay_bytes(connection, true);
        return;
    default:
        return;
    }
}

void relay_connection(struct connection *connection)
{
    enum gateway_outcome outcome = dial(connection);
    if (outcome == GATEWAY_CONNECTED)
        connection_report_opened(connection);
    gateway_answer(connection->number, outcome);
    if (outcome != GATEWAY_CONNECTED)
        return;
    /* The more that waits for the worker, the fewer times the guest is woken. The host may grant
     * less. */
    setsockopt(connection->guest.fd, SOL_SOCKET, SO_SNDBUF, &(int){STREAM_CHUNK}, sizeof(int));
    relay_by_protocol(connection);
    if (connection->server.failure)
        connection_fail(connection, "cannot read from the server: %s",
                        strerror(connection->server.failure));
}
