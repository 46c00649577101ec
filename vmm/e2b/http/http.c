/* Joins libmicrohttpd to the loop, and holds requests to the limits of size and time. */
#include <fcntl.h>
#include <microhttpd.h>
#include <string.h>

#include "base/text.h"
#include "e2b/http/listen.h"
#include "e2b/http/peers.h"
#include "e2b/http/upload.h"
#include "e2b/routes/ports.h"

#define CONNECTION_MEMORY (64 * KIB) /* which also bounds a request's headers */
#define MAX_ANONYMOUS_BODY (64 * KIB)
#define UPLOAD_STEP (64 * KIB) /* each of which has the time of a whole request */
#define MAX_PEM MIB
#define TENANT_BODIES 4 /* how many requests of the largest size a tenant can have in memory */
#define TENANT_BACKLOG (256 * MIB)
#define ORDINARY_BACKLOG (4 * RPC_FULL) /* a stream under flow control holds less than this */
#define TLS_PRIORITIES "NORMAL:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2"

/* The time after which the library drops a connection on which nothing moves. */
static unsigned idle_seconds(const struct server *server)
{
    return (unsigned)(server->limits.request_timeout_ms / 1000 + 1);
}

static void hung_up(void *owner, short events)
{
    struct request *request = owner;
    (void)events;
    watch_release(&request->hang_up);
    buffer_free(&request->out);
    request->finished = request->broken = true;
}

/* The library does not look at a suspended connection, so it is watched here. */
void http_suspend(struct request *request)
{
    if (!watch_is_open(&request->hang_up))
        watch_open(&request->hang_up, &request->server->loop, request->peer->fd, POLLRDHUP, hung_up,
                   request);
    request->suspended = true;
    MHD_suspend_connection(request->connection);
}

/* Counts `size` bytes of a body against the limits, before they arrive if they were declared. */
static void charge(struct request *request, uint64_t size)
{
    uint64_t most = request->server->limits.max_request;
    struct tenant *tenant = request->tenant;
    if (request->status || request->is_upload || size <= request->charged)
        return;
    if (size > most || !tenant) {
        reply_problem(request, PROBLEM_TOO_LARGE,
                      "the request is larger than %s, which is the most that this server takes",
                      SIZE_TEXT(tenant ? most : 0));
    } else if (tenant->request_bytes + size - request->charged > TENANT_BODIES * most) {
        reply_problem(request, PROBLEM_BUSY, "the tenant is sending too much at once");
    } else {
        tenant->request_bytes += size - request->charged;
        request->charged = size;
    }
}

static struct request *begin(struct server *server, struct MHD_Connection *connection,
                             const char *method, const char *path)
{
    struct peer *peer =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    struct request *request = must(malloc(sizeof *request));
    *request = (struct request){server->requests, server, connection, peer, method};
    server->requests = request;
    /* A reload may have changed the timeout. */
    MHD_set_connection_option(connection, MHD_CONNECTION_OPTION_TIMEOUT, idle_seconds(server));
    router_choose(request, method, path);
    peer->is_known = request->tenant && !request->status;
    if (request->tenant)
        peer->deadline = peer_deadline(server);
    return request;
}

static enum MHD_Result respond(struct request *request)
{
    if (request->broken || request->taken)
        return MHD_NO;
    if (!request->status) {
        http_suspend(request);
        return MHD_YES;
    }
    struct MHD_Response *response = request_take_response(request);
    enum MHD_Result queued = MHD_queue_response(request->connection, request->status, response);
    MHD_destroy_response(response);
    return queued;
}

static void take_body(struct request *request, const char *data, size_t size)
{
    bool has_stepped = request->received % UPLOAD_STEP + size >= UPLOAD_STEP;
    request->received += size;
    charge(request, request->received);
    if (request->status || request->finished) {
        buffer_free(&request->body);
        return;
    }
    buffer_append(&request->body, data, size);
    if (!request->is_upload || request->suspended)
        return;
    if (request->body.size >= RPC_FULL) {
        request->peer->deadline = NEVER;
        http_suspend(request);
    } else if (has_stepped) {
        request->peer->deadline = peer_deadline(request->server);
    }
}

/* The body of a request that is refused is read and dropped, or its client would see a reset in
 * place of the reason. Without a valid key, that is done only for a small body. */
static enum MHD_Result handle(void *owner, struct MHD_Connection *connection, const char *path,
                              const char *method, const char *version, const char *data,
                              size_t *size, void **context)
{
    struct request *request = *context;
    (void)version;
    if (!request) {
        *context = request = begin(owner, connection, method, path);
        uint64_t declared = strtoull(request_header(request, "Content-Length"), NULL, 10);
        charge(request, declared);
        if (request->is_upload)
            upload_check_size(request, declared);
        /* A client that streams its messages would otherwise take them for delivered. */
        bool waits = strcasecmp(request_header(request, "Expect"), "100-continue") == 0 ||
                     (request->protocol == PROTOCOL_CONNECT_STREAM && declared == 0);
        return request->status && (waits || (!request->tenant && declared > MAX_ANONYMOUS_BODY))
                   ? respond(request)
                   : MHD_YES;
    }
    if (*size > 0) {
        take_body(request, data, *size);
        *size = 0;
        return request->tenant || request->received <= MAX_ANONYMOUS_BODY ? MHD_YES : MHD_NO;
    }
    if (!request->arrived) {
        request->arrived = true;
        request->peer->deadline = request->peer->is_known ? NEVER : request->peer->deadline;
        if (!request->tenant)
            router_dispatch(request);
    }
    return respond(request);
}

static void remove_request(struct request *request)
{
    struct request **place = &request->server->requests;
    while (*place != request)
        place = &(*place)->next;
    *place = request->next;
    request_free(request);
}

static void complete(void *owner, struct MHD_Connection *connection, void **context,
                     enum MHD_RequestTerminationCode code)
{
    struct server *server = owner;
    struct request *request = *context;
    (void)connection;
    (void)code;
    if (!request)
        return;
    *context = NULL;
    request->peer->is_known = false;
    request->peer->deadline = request->peer->is_cut ? NEVER : peer_deadline(server);
    hung_up(request, 0);
    request->closed = true;
    if (!request->busy)
        remove_request(request);
}

static void activity_ready(void *owner, short events)
{
    struct server *server = owner;
    (void)events;
    server->has_work = true;
}

static bool read_pem(struct buffer *text, const char *path, struct error *error)
{
    autoclose int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || !buffer_read_file(text, fd, MAX_PEM))
        return fail_errno_as(error, ERROR_INPUT, "cannot read '%s' for TLS", path);
    buffer_append(text, "", 1);
    return true;
}

bool http_open(struct server *server, char **url, struct error *error)
{
    const struct server_limits *config = &server->limits;
    static struct buffer certificate, key;
    bool secure = config->certificate;
    if (secure && (!read_pem(&certificate, config->certificate, error) ||
                   !read_pem(&key, config->private_key, error)))
        return false;
    struct place place;
    int listener = listen_open(config->listen, !server->only_checks, &place, error);
    if (listener < 0)
        return false;
    struct MHD_OptionItem options[] = {
        {MHD_OPTION_LISTEN_SOCKET, listener},
        {MHD_OPTION_CONNECTION_LIMIT, (intptr_t)peers_limit(server)},
        {MHD_OPTION_CONNECTION_MEMORY_LIMIT, CONNECTION_MEMORY},
        {MHD_OPTION_CONNECTION_TIMEOUT, idle_seconds(server)},
        {MHD_OPTION_STRICT_FOR_CLIENT, 1},
        {MHD_OPTION_SIGPIPE_HANDLED_BY_APP, 1},
        {MHD_OPTION_NOTIFY_CONNECTION, (intptr_t)peers_note_connection, server},
        {MHD_OPTION_NOTIFY_COMPLETED, (intptr_t)complete, server},
        {MHD_OPTION_URI_LOG_CALLBACK, (intptr_t)peers_note_target},
        {secure ? MHD_OPTION_HTTPS_MEM_CERT : MHD_OPTION_END, 0, buffer_data(&certificate)},
        {MHD_OPTION_HTTPS_MEM_KEY, 0, buffer_data(&key)},
        {MHD_OPTION_HTTPS_PRIORITIES, 0, TLS_PRIORITIES},
        {MHD_OPTION_END},
    };
    server->daemon = MHD_start_daemon(
        MHD_USE_EPOLL | MHD_ALLOW_SUSPEND_RESUME | MHD_ALLOW_UPGRADE | (secure ? MHD_USE_TLS : 0),
        0, NULL, NULL, handle, server, MHD_OPTION_ARRAY, options, MHD_OPTION_END);
    if (!server->daemon)
        return secure ? fail_as(error, ERROR_INPUT,
                                "cannot start TLS: give a PEM certificate, and its private key "
                                "with no password")
                      : fail_errno(error, "cannot start the HTTP server");
    watch_open(&server->activity, &server->loop,
               MHD_get_daemon_info(server->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd, POLLIN,
               activity_ready, server);
    if (!secure && !place.is_loopback)
        log_line("warning: keys and code cross the network in clear text: set tls-certificate and "
                 "tls-key");
    return asprintf(url, "%s://%s", secure ? "https" : "http", place.text) > 0 ||
           fail_errno(error, "cannot start the HTTP server");
}

/* What has been sent of `out` stays in memory until all of it has. */
static uint64_t backlog_of(const struct request *request)
{
    return request->broken ? 0
                           : request->call.in.size + request->out.capacity +
                                 request->response_size + request->state_size;
}

/* Closes the request's connection if its tenant's clients have left too much unread. */
static void bound_backlog(struct request *request)
{
    uint64_t total = 0;
    if (backlog_of(request) < ORDINARY_BACKLOG)
        return;
    for (const struct request *other = request->server->requests; other; other = other->next)
        total += other->tenant == request->tenant ? backlog_of(other) : 0;
    if (total <= TENANT_BACKLOG)
        return;
    hung_up(request, 0);
    rpc_close(&request->call);
    peer_cut(request->server, request->peer);
}

/* Runs on the tenant's fiber, and takes each of its requests one step further. */
static void advance_tenant(void *argument)
{
    struct request *first = argument;
    const struct tenant *tenant = first->tenant;
    for (struct request *request = first; request; request = request->next) {
        if (request->tenant != tenant || !(request->arrived || request->is_upload) ||
            request->closed)
            continue;
        request->busy = true;
        if (!request->dispatched && !request->finished)
            request->dispatched = router_dispatch(request);
        request_advance(request);
        fiber_yield();
        request->busy = false;
    }
}

/* Gives each tenant that has requests one slice of time. Returns whether any needs another at once:
 * a pass that has paused may have missed what happened meanwhile. */
static bool run_tenants(struct server *server, bool resumes)
{
    bool is_behind = false;
    for (struct tenant *tenant = server->sandboxes.tenants; tenant; tenant = tenant->next) {
        struct request *first = tenant->requests > 0 ? server->requests : NULL;
        while (first && first->tenant != tenant)
            first = first->next;
        if (!first)
            continue;
        is_behind |= fiber_is_paused(&tenant->fiber);
        if (resumes || !fiber_is_paused(&tenant->fiber))
            fiber_run(&tenant->fiber, advance_tenant, first);
        is_behind |= fiber_is_paused(&tenant->fiber);
    }
    return is_behind;
}

static void resume_if_ready(struct request *request)
{
    bool has_news = request->finished || request->out.size || (request->status && !request->taken);
    bool takes_more = request->is_upload && !request->arrived && request->body.size < RPC_FULL;
    if (!request->suspended || !(has_news || takes_more))
        return;
    if (!request->arrived && !request->peer->is_cut)
        request->peer->deadline = peer_deadline(request->server);
    /* A client may have closed its sending half, and still wait for the answer. */
    if (request->finished)
        watch_release(&request->hang_up);
    request->suspended = false;
    MHD_resume_connection(request->connection);
    request->server->has_work = true;
}

/* Paused fibers go on only if it `resumes`. Returns whether to call it again at once. */
static bool advance_requests(struct server *server, bool resumes)
{
    bool is_behind = run_tenants(server, resumes);
    for (struct request *request = server->requests, *next; request; request = next) {
        next = request->next;
        if (request->busy) {
            request->call.watch.events = 0; /* reading would move the message that is in use */
        } else if (request->closed) {
            remove_request(request);
        } else {
            bound_backlog(request);
            resume_if_ready(request);
            if (request->tunnel)
                tunnel_advance(request);
        }
    }
    return is_behind;
}

int64_t http_tick(struct server *server)
{
    MHD_UNSIGNED_LONG_LONG wait;
    bool is_behind = advance_requests(server, true);
    if (server->has_work || (MHD_get_timeout(server->daemon, &wait) == MHD_YES && wait == 0)) {
        server->has_work = false;
        MHD_run(server->daemon);
        is_behind |= advance_requests(server, false);
    }
    int64_t now = now_ms(), deadline = server->has_work || is_behind ? 0 : NEVER;
    if (MHD_get_timeout(server->daemon, &wait) == MHD_YES)
        deadline = MIN(deadline, now + (int64_t)MIN(wait, INT32_MAX));
    for (const struct request *request = server->requests; request; request = request->next)
        deadline = MIN(deadline, request->streaming ? request->next_keepalive : NEVER);
    int64_t for_peers = peers_tick(server);
    return MIN(deadline, for_peers);
}

void http_close(struct server *server)
{
    for (struct request *request = server->requests; request; request = request->next)
        hung_up(request, 0);
    /* The library must not be stopped with a connection suspended. */
    while (advance_requests(server, true))
        continue;
    watch_release(&server->activity);
    MHD_stop_daemon(server->daemon);
}
