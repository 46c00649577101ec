#include "gateway/http/inspect.h"

#include <string.h>

#include "gateway/http/secret.h"

/* These headers make some frameworks act on another method or path than the request line's. */
static const char *const overriding_headers[] = {
    "x-http-method-override", "x-http-method", "x-method-override",
    "x-original-url",         "x-rewrite-url",
};

/* These headers are dropped from requests to a secret's host. They could make an echo of the secret
 * come back compressed, recoded or in slices, which the scrubber would not recognise. */
static const char *const recoding_headers[] = {
    "accept-encoding", "accept-charset", "te", "range", "if-range", "request-range",
};

static bool check_authority(struct connection *connection, const char *what, const char *text,
                            size_t size)
{
    struct host host;
    uint16_t port;
    if (!host_parse_authority(text, size, &host, &port))
        return connection_deny(connection, REASON_NAME_MISMATCH, "its %s is malformed", what);
    if (!connection_check_name(connection, what, &host))
        return false;
    return !port || port == connection->target.ports[0] ||
           connection_deny(connection, REASON_NAME_MISMATCH, "its %s has the port %u", what, port);
}

static bool check_host(struct connection *connection, const struct http *request)
{
    const char *host = "";
    size_t count = http_find(request, "host", &host);
    if (count == 0 && request->parser.http_minor == 0)
        return true;
    if (count != 1)
        return connection_deny(connection, REASON_NAME_MISMATCH, "it has %zu Host headers", count);
    return check_authority(connection, "HTTP Host", host, strlen(host));
}

/* A target that is a whole URL overrides the Host header (RFC 9112, section 3.2.2). */
static bool check_target(struct connection *connection, const struct http *request,
                         const char **path)
{
    const char *target = *path = buffer_data(&request->line);
    if (request->parser.method == HTTP_CONNECT)
        return connection_deny(connection, REASON_NAME_MISMATCH, "it asks for a tunnel");
    if (strpbrk(target, " \t#"))
        return connection_deny(connection, REASON_UNINSPECTABLE, "its target is malformed");
    if (*target == '/' || !strcmp(target, "*"))
        return true;

    const char *scheme = connection->guest.tls ? "https://" : "http://";
    if (strncasecmp(target, scheme, strlen(scheme)) != 0)
        return connection_deny(connection, REASON_NAME_MISMATCH, "its URL has another scheme");
    const char *authority = target + strlen(scheme);
    size_t size = strcspn(authority, "/?");
    *path = authority[size] == '/' ? authority + size : "/";
    return check_authority(connection, "URL's host", authority, size);
}

static bool check_rules(struct connection *connection, const struct http *request, const char *path)
{
    const char *method = llhttp_method_name(request->parser.method), *unused;
    for (size_t i = 0; i < COUNT(overriding_headers); i++) {
        if (http_find(request, overriding_headers[i], &unused))
            return connection_deny(connection, REASON_REQUEST_RULE, "it has the header %s",
                                   overriding_headers[i]);
    }
    if (policy_permits_request(connection->config, &connection->target, method, path))
        return true;
    int shown = 0;
    while (shown < 200 && path[shown] > ' ' && path[shown] < 0x7f && path[shown] != '?')
        shown++;
    return connection_deny(connection, REASON_REQUEST_RULE, "no rule permits %s %.*s", method,
                           shown, path);
}

/* A server that expects no body leaves it unread, and then takes it for the next request. */
static bool check_body(struct connection *connection, const struct http *request)
{
    llhttp_method_t method = request->parser.method;
    bool expects_none =
        method == HTTP_GET || method == HTTP_HEAD || method == HTTP_OPTIONS || method == HTTP_TRACE;
    return !(expects_none && request->has_body) ||
           connection_deny(connection, REASON_UNINSPECTABLE, "its %s request has a body",
                           llhttp_method_name(method));
}

static bool asks_for_websocket(const struct http *request)
{
    const char *protocol = "";
    return http_find(request, "upgrade", &protocol) == 1 && !strcasecmp(protocol, "websocket") &&
           !request->has_body;
}

bool inspect_request(struct connection *connection, struct http *request, struct scrubber *scrubber,
                     struct buffer *head)
{
    const struct decision *decision = &connection->decision;
    const char *path;
    if (!check_target(connection, request, &path) || !check_host(connection, request) ||
        !secret_check_head(connection, request) ||
        (decision->narrowed && !check_rules(connection, request, path)) ||
        ((decision->narrowed || decision->has_secret) && !check_body(connection, request)))
        return false;

    /* Any other upgrade is dropped: after one to HTTP/2, the requests could not be checked. */
    if (!asks_for_websocket(request))
        http_drop(request, "upgrade");
    else if (decision->has_secret)
        return connection_deny(connection, REASON_UNINSPECTABLE, "a WebSocket cannot be scrubbed");

    if (decision->has_secret) {
        for (size_t i = 0; i < COUNT(recoding_headers); i++)
            http_drop(request, recoding_headers[i]);
        if (!secret_swap(connection, request, path, scrubber))
            return false;
    }
    http_write_head(request, decision->has_secret ? "Accept-Encoding: identity\r\n" : "", head);
    return true;
}

const char *inspect_reply(const struct connection *connection, const struct http *request,
                          struct http *reply)
{
    if (reply->parser.status_code == HTTP_STATUS_SWITCHING_PROTOCOLS &&
        !(asks_for_websocket(request) && asks_for_websocket(reply)))
        return "the server switched to a protocol that was not asked for";
    if (!connection->decision.has_secret)
        return NULL;

    const char *coding = "identity";
    if (reply->has_body && (http_find(reply, "content-encoding", &coding) > 1 ||
                            (*coding && strcasecmp(coding, "identity") != 0)))
        return "the reply is compressed, and cannot be scrubbed";
    /* A session cookie grants as much as the secret does. The gateway would also refuse it as a
     * foreign credential when the guest sent it back. */
    http_drop(reply, "set-cookie");
    /* Range is dropped from requests, so a client must not be told that it works. */
    http_drop(reply, "accept-ranges");
    return NULL;
}
