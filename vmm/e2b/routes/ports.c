/* A reverse proxy to the servers in a sandbox. Each request has a connection of its own into the
 * guest, whose reply the sandbox's worker decodes. An upgraded connection becomes a tunnel. */
#include "e2b/routes/ports.h"

#include <microhttpd.h>
#include <string.h>
#include <sys/socket.h>

#include "base/units.h"

#define READ_SIZE (64 * KIB)
#define SWITCHING_PROTOCOLS 101
#define PLAIN_TCP "tcp" /* as a protocol to upgrade to; the server answers that itself */

struct tunnel {
    struct MHD_UpgradeResponseHandle *handle;
    struct watch client; /* libmicrohttpd owns the socket */
    struct request *request;
    bool has_hung_up, has_passed_end;
};

/* These are about one hop (RFC 9110, section 7.6.1), or are the server's own business. */
static bool is_passed_on(const char *name)
{
    static const char *const kept_back[] = {
        "Connection",       "Keep-Alive",        "Proxy-Connection",         "TE",
        "Trailer",          "Transfer-Encoding", "Content-Length",           "Expect",
        "E2b-Sandbox-Id",   "E2b-Sandbox-Port",  "E2B-Traffic-Access-Token", "X-Access-Token",
        "X-Forwarded-Proto"};
    for (size_t i = 0; i < COUNT(kept_back); i++)
        if (strcasecmp(name, kept_back[i]) == 0)
            return false;
    return true;
}

static void put(struct buffer *out, const char *const *texts)
{
    for (; *texts; texts++)
        buffer_append(out, *texts, strlen(*texts));
}

#define PUT(out, ...) put(out, (const char *const[]){__VA_ARGS__, NULL})

/* A tenant's key must not reach a guest, but an application may have an X-API-Key of its own. */
static bool is_tenants_key(const struct request *request, const char *value)
{
    char hash[KEY_HASH_TEXT];
    keys_hash(strncasecmp(value, "Bearer ", 7) == 0 ? value + 7 : value, hash);
    return keys_include(request->tenant->limits.keys, hash);
}

static enum MHD_Result put_header(void *owner, enum MHD_ValueKind kind, const char *name,
                                  const char *value)
{
    struct request *request = owner;
    (void)kind;
    if (is_passed_on(name) && !is_tenants_key(request, value))
        PUT(&request->call.out, name, ": ", value, "\r\n");
    return MHD_YES;
}

/* The request follows the call's first message as plain bytes. */
static void send_request(struct request *request, bool upgrades)
{
    struct buffer *out = &request->call.out;
    char length[24];
    snprintf(length, sizeof length, "%zu", request->body.size);
    PUT(out, request->method, " ", request_target(request), " HTTP/1.1\r\n");
    MHD_get_connection_values(request->connection, MHD_HEADER_KIND, put_header, request);
    if (request->body.size > 0 || *request_header(request, "Content-Length"))
        PUT(out, "Content-Length: ", length, "\r\n");
    bool is_secure = request->server->limits.certificate ||
                     strcmp(request_header(request, "X-Forwarded-Proto"), "https") == 0;
    PUT(out, "X-Forwarded-Proto: ", is_secure ? "https" : "http", "\r\n",
        "Connection: ", upgrades ? "Upgrade" : "close", "\r\n\r\n");
    buffer_move(&request->body, out);
    buffer_free(&request->body);
    rpc_flush(&request->call);
}

static void client_ready(void *owner, short events)
{
    struct tunnel *tunnel = owner;
    struct request *request = tunnel->request;
    struct buffer *up = &request->out, *down = &request->call.out;
    if (events & POLLIN) {
        ssize_t got = read(tunnel->client.fd, buffer_reserve(down, READ_SIZE), READ_SIZE);
        down->size += (size_t)MAX(got, 0);
        tunnel->has_hung_up = got == 0 || (got < 0 && errno != EAGAIN);
        rpc_flush(&request->call);
    }
    ssize_t size = up->size ? send(tunnel->client.fd, buffer_data(up), up->size, MSG_NOSIGNAL) : 0;
    if ((size < 0 && errno != EAGAIN) || (events & (POLLERR | POLLHUP) && !(events & POLLIN))) {
        request->finished = true;
        buffer_free(up);
    }
    buffer_consume(up, (size_t)MAX(size, 0));
}

static void open_tunnel(void *owner, struct MHD_Connection *connection, void *context,
                        const char *early, size_t size, MHD_socket socket,
                        struct MHD_UpgradeResponseHandle *handle)
{
    struct request *request = owner;
    struct tunnel *tunnel = request->tunnel = must(malloc(sizeof *tunnel));
    (void)connection;
    (void)context;
    *tunnel = (struct tunnel){handle, .request = request};
    watch_release(&request->hang_up);
    watch_open(&tunnel->client, &request->server->loop, socket, 0, client_ready, tunnel);
    buffer_append(&request->call.out, early, size);
    rpc_flush(&request->call);
}

void tunnel_advance(struct request *request)
{
    struct tunnel *tunnel = request->tunnel;
    struct rpc_stream *call = &request->call;
    if (request->broken || (request->finished && request->out.size == 0)) {
        watch_release(&tunnel->client);
        MHD_upgrade_action(tunnel->handle, MHD_UPGRADE_ACTION_CLOSE);
        request->server->has_work = true;
        request->tunnel = NULL;
        free(tunnel);
        return;
    }
    if (tunnel->has_hung_up && !tunnel->has_passed_end && !call->out.size && !request->finished)
        tunnel->has_passed_end = shutdown(call->watch.fd, SHUT_WR) == 0;
    bool reads = !tunnel->has_hung_up && !request->finished && call->out.size < RPC_FULL;
    tunnel->client.events =
        (short)(POLLERR | (reads ? POLLIN : 0) | (request->out.size ? POLLOUT : 0));
}

static void begin_tunnel(struct request *request)
{
    stream_relay(request, SWITCHING_PROTOCOLS,
                 MHD_create_response_for_upgrade(open_tunnel, request));
}

static void begin_reply(struct request *request, const json_t *head)
{
    uint64_t status = field_count(head, "status");
    const json_t *headers = json_object_get(head, "headers");
    if (status == SWITCHING_PROTOCOLS && field_is(request->state, "kind", "upgrade")) {
        begin_tunnel(request);
    } else if (status >= 200 && status <= 599) {
        uint64_t size =
            json_object_get(head, "length") ? field_count(head, "length") : MHD_SIZE_UNKNOWN;
        stream_relay(request, (unsigned)status, stream_make_response(request, size));
    } else {
        reply_problem(request, PROBLEM_BAD_GATEWAY,
                      "the sandbox's server switched protocols unasked");
        return;
    }
    /* libmicrohttpd refuses a name or a value that would end its line. */
    for (size_t i = 0; i < json_array_size(headers); i++) {
        const char *name, *value;
        if (json_unpack(json_array_get(headers, i), "[s, s]", &name, &value) == 0 &&
            is_passed_on(name))
            reply_header(request, name, value);
    }
}

static void on_message(struct request *request, const struct rpc_message *message)
{
    const json_t *head = message->head;
    if (request->status && field_is(head, "type", "data")) {
        buffer_append(&request->out, message->data, message->size);
    } else if (request->status && field_is(head, "type", "end")) {
        stream_end(request, NULL);
    } else if (!request->status && field_is(head, "type", "head")) {
        begin_reply(request, head);
    } else if (!request->status && field_is(request->state, "kind", "tunnel")) {
        begin_tunnel(request);
        reply_header(request, "Upgrade", PLAIN_TCP);
    }
}

/* A call that ends without its last message was cut off by --max-sent, or by the sandbox's end. */
static void check_call(struct request *request)
{
    struct rpc_stream *call = &request->call;
    if (!watch_is_open(&call->watch) || (call->hung_up && request->out.size < RPC_FULL))
        reply_problem(request, PROBLEM_BAD_GATEWAY,
                      "the connection was cut: the sandbox has ended or was saved, or has sent all "
                      "that its policy's max-sent allows");
}

void ports_forward(struct request *request)
{
    const char *upgrade = request_header(request, "Upgrade");
    const char *kind = strcasecmp(upgrade, PLAIN_TCP) == 0 ? "tunnel"
                       : *upgrade                          ? "upgrade"
                       : strcmp(request->method, "HEAD")   ? "http"
                                                           : "head";
    uint64_t port;
    if (!units_parse_count(request->argument, &port) || port == 0 || port > UINT16_MAX) {
        reply_problem(request, PROBLEM_INVALID, "the sandbox's port must be from 1 to 65535");
        return;
    }
    request->state =
        must(json_pack("{s:s, s:I, s:s}", "do", "connect", "port", (json_int_t)port, "kind", kind));
    request->poll = check_call;
    request_call(request, on_message, json_incref(request->state), NULL, 0);
    if (!request->finished && watch_is_open(&request->call.watch) && strcmp(kind, "tunnel") != 0)
        send_request(request, *upgrade);
}

bool ports_parse_host(const struct request *request, struct port_host *host)
{
    const char *name = request_header(request, "Host"), *domain = request->server->limits.domain;
    int size = 0;
    if (!domain || sscanf(name, "%5[0-9]-%32[0-9a-z].%n", host->port, host->id, &size) != 2 ||
        size == 0)
        return false;
    /* Either may end with the server's own port. */
    size_t length = strcspn(domain, ":");
    return strcspn(name + size, ":") == length && strncasecmp(name + size, domain, length) == 0;
}
