#include "gateway/carry.h"

#include <ctype.h>
#include <string.h>

#include "base/loop.h"
#include "gateway/dial.h"
#include "gateway/hello.h"
#include "gateway/http/exchange.h"
#include "gateway/http/http.h"
#include "gateway/http/secret.h"

#define HANDSHAKE_TIMEOUT_MS 30000
#define MAX_METHOD 32
#define HTTP2_PREFACE "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" /* RFC 9113, section 3.4 */

enum speech {
    SPEECH_NONE,
    SPEECH_UNKNOWN_YET,
    SPEECH_TLS,
    SPEECH_HTTP,
    SPEECH_OTHER
};

static bool must_inspect(const struct connection *connection)
{
    return connection->verdict.bound || connection->verdict.narrowed;
}

/* Passes on all that `from` has received, and its end. */
static void pass(struct stream *from, struct stream *to)
{
    stream_take(to, &from->in);
    if (from->ended)
        stream_finish(to, !from->cut);
    from->wanted = stream_has_room(to);
}

/* A direction is over when its receiver is deaf: it has been told the end, or has gone. */
static void relay(struct connection *connection, bool legible)
{
    struct stream *guest = &connection->guest, *server = &connection->server;
    do {
        if (legible && !secret_check_stream(connection, buffer_data(&guest->in), guest->in.size))
            return;
        pass(guest, server);
        pass(server, guest);
        /* To drop what has nowhere to go would be to download for nobody. */
        server->wanted &= !guest->deaf;
    } while (!(guest->deaf && server->deaf) && connection_wait(connection, NEVER));
}

/* Whatever a lenient server might take for a request is HTTP here, and has to parse. The
 * exact preface of HTTP/2 is the exception: it was designed to make HTTP/1 servers give up. */
static enum speech classify_line(const char *data, size_t size)
{
    if (memcmp(data, HTTP2_PREFACE, MIN(size, strlen(HTTP2_PREFACE))) == 0)
        return size < strlen(HTTP2_PREFACE) ? SPEECH_UNKNOWN_YET : SPEECH_OTHER;
    const char *newline = memchr(data, '\n', size);
    if (!newline && size <= HTTP_MAX_HEAD)
        return SPEECH_UNKNOWN_YET;
    if (!newline) {
        const char *space = memchr(data, ' ', MAX_METHOD);
        bool has_target = space && (space[1] == '/' || !strncasecmp(space + 1, "http", 4));
        return has_target && isalpha((uint8_t)*data) ? SPEECH_HTTP : SPEECH_OTHER;
    }
    for (const char *at = data; newline - at > 6; at++) {
        if (isspace((uint8_t)*at) && !strncasecmp(at + 1, "HTTP/", 5) && isdigit((uint8_t)at[6]))
            return SPEECH_HTTP;
    }
    return SPEECH_OTHER;
}

/* Passes on an unfinished first line, but keeps it: the first *sent bytes of the guest's
 * queue have gone to the server. Another protocol may be waiting for an answer to them, and
 * a server of HTTP does nothing before the line ends. */
static enum speech follow_first_line(struct connection *connection, size_t *sent)
{
    struct stream *guest = &connection->guest, *server = &connection->server;
    size_t blank = 0;
    while (blank < guest->in.size && isspace((uint8_t)buffer_data(&guest->in)[blank]))
        blank++;
    stream_write(server, buffer_data(&guest->in), blank);
    buffer_consume(&guest->in, blank);

    const char *data = buffer_data(&guest->in);
    enum speech speech = classify_line(data, guest->in.size);
    if (speech != SPEECH_UNKNOWN_YET)
        return speech;
    if (!secret_check_stream(connection, data + *sent, guest->in.size - *sent))
        return SPEECH_NONE;
    stream_write(server, data + *sent, guest->in.size - *sent);
    *sent = guest->in.size;
    return guest->ended ? SPEECH_OTHER : SPEECH_UNKNOWN_YET;
}

/* Meanwhile a server that speaks first is heard, unless all it says must be inspected. */
static enum speech listen_to_guest(struct connection *connection, size_t *sent)
{
    struct stream *guest = &connection->guest, *server = &connection->server;
    bool inspect = must_inspect(connection), begun = false;
    do {
        if (!begun && guest->in.size > 0) {
            if (*buffer_data(&guest->in) == HELLO_RECORD_TYPE)
                return SPEECH_TLS;
            if (inspect)
                return SPEECH_HTTP;
            begun = true;
        }
        if (inspect) {
            if (guest->ended || server->ended)
                return SPEECH_NONE;
            server->wanted = server->in.size == 0;
        } else {
            enum speech speech = follow_first_line(connection, sent);
            if (speech != SPEECH_UNKNOWN_YET)
                return speech;
            pass(server, guest);
        }
        guest->wanted = stream_has_room(server);
    } while (!(guest->deaf && server->deaf) && connection_wait(connection, NEVER));
    return SPEECH_NONE;
}

static bool check_hello(struct connection *connection)
{
    struct stream *guest = &connection->guest;
    struct host name;
    enum hello_result result;
    guest->wanted = true;
    connection->server.wanted = false;
    while ((result = hello_parse(buffer_data(&guest->in), guest->in.size, &name)) ==
           HELLO_INCOMPLETE) {
        if (guest->ended || !connection_wait(connection, NEVER))
            return connection_fail(connection, "the guest did not finish its TLS greeting");
    }
    if (result == HELLO_MALFORMED)
        return connection_deny(connection, REASON_UNINSPECTABLE, "its TLS greeting is malformed");
    return result == HELLO_NAMELESS || connection_check_name(connection, "TLS server name", &name);
}

static bool shake_hands(struct connection *connection, struct stream *stream, SSL *session,
                        int64_t deadline)
{
    if (!session)
        return false;
    stream_start_tls(stream, session);
    connection->guest.wanted = connection->server.wanted = false;
    stream->wanted = true;
    while (!SSL_is_init_finished(session)) {
        if (stream->ended || !connection_wait(connection, deadline))
            return false;
    }
    return true;
}

static bool verify_server(struct connection *connection)
{
    SSL *session = tls_connect_to(&connection->gateway->tls, &connection->target.host);
    if (shake_hands(connection, &connection->server, session, now_ms() + HANDSHAKE_TIMEOUT_MS))
        return true;
    long result = session ? SSL_get_verify_result(session) : X509_V_OK;
    return connection_deny(connection, REASON_UNVERIFIED_SERVER, "cannot verify the server: %s",
                           result == X509_V_OK ? "the TLS handshake failed"
                                               : X509_verify_cert_error_string(result));
}

/* The guest comes first, so that it can be told in HTTP what is wrong with the server. */
static bool terminate(struct connection *connection)
{
    SSL *session = tls_accept_as(&connection->gateway->tls, &connection->target.host);
    if (!shake_hands(connection, &connection->guest, session, NEVER)) {
        stream_finish(&connection->guest, false);
        return connection_fail(connection, "the guest's TLS handshake failed: does its program "
                                           "trust the task's CA, and speak HTTP/1.1?");
    }
    if (verify_server(connection))
        return true;
    exchange_refuse(connection);
    return false;
}

static void converse(struct connection *connection)
{
    size_t sent = 0;
    switch (listen_to_guest(connection, &sent)) {
    case SPEECH_TLS:
        if (!check_hello(connection))
            return;
        if (!must_inspect(connection))
            relay(connection, false);
        else if (terminate(connection) && exchange_run(connection, 0))
            relay(connection, true);
        return;
    case SPEECH_HTTP:
        if (connection->verdict.bound) {
            connection_deny(connection, REASON_CLEAR_TEXT, "a secret's host needs TLS");
            exchange_refuse(connection);
        } else if (exchange_run(connection, sent)) {
            relay(connection, true);
        }
        return;
    case SPEECH_OTHER:
        buffer_consume(&connection->guest.in, sent);
        relay(connection, true);
        return;
    default:
        return;
    }
}

void carry(struct connection *connection)
{
    enum gateway_outcome outcome = dial(connection);
    if (outcome == GATEWAY_CONNECTED)
        connection_report_opened(connection);
    gateway_answer(connection->number, outcome);
    if (outcome != GATEWAY_CONNECTED)
        return;
    converse(connection);
    if (connection->server.failure)
        connection_fail(connection, "cannot read from the server: %s",
                        strerror(connection->server.failure));
}
