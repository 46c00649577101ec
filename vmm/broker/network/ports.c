#include "broker/network/ports.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <netinet/tcp.h>

#include "broker/sandbox.h"
#include "proto/rpc.h"

#define READ_SIZE (64 * KIB)
#define DRAIN_MS 5000

/* One direction of a connection, between the client's socket and a pipe to the worker. */
struct flow {
    struct port_connection *connection;
    struct watch socket, pipe; /* the socket is borrowed */
    struct buffer queue;
    uint64_t bytes;
};

struct port_connection {
    struct port_connection *next;
    struct sandbox *sandbox;
    struct operation operation;
    struct dial dial;
    json_t *client;
    int socket;
    struct flow down, up; /* to the guest, and from it */
    struct match_state match_state;
    bool is_answered;
    const char *reason; /* why it has failed, or NULL */
};

static bool is_up(const struct flow *flow)
{
    return flow == &flow->connection->up;
}

static struct watch *source_of(struct flow *flow)
{
    return is_up(flow) ? &flow->pipe : &flow->socket;
}

static struct watch *sink_of(struct flow *flow)
{
    return is_up(flow) ? &flow->socket : &flow->pipe;
}

/* Passes the end on. The other direction may go on. */
static void end_flow(struct flow *flow)
{
    if (is_up(flow) && watch_is_open(&flow->socket))
        shutdown(flow->socket.fd, SHUT_WR);
    watch_release(&flow->socket);
    watch_close(&flow->pipe);
    buffer_free(&flow->queue);
}

/* A client that has not had all that the guest would send gets a reset, so that it cannot take a
 * part for the whole. */
static void cut(struct port_connection *connection)
{
    if (watch_release(&connection->up.socket) >= 0)
        setsockopt(connection->socket, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = true},
                   sizeof(struct linger));
    end_flow(&connection->down);
    end_flow(&connection->up);
}

/* An idle sink is ready only when its reader has gone. */
static void sink_ready(void *owner, short events)
{
    struct flow *flow = owner;
    struct buffer *queue = &flow->queue;
    if (flow->connection->sandbox->withheld) {
        cut(flow->connection);
        return;
    }
    if (events & (POLLERR | POLLHUP)) {
        end_flow(flow);
        return;
    }
    ssize_t size = write(sink_of(flow)->fd, buffer_data(queue), queue->size);
    if (size < 0 && errno != EAGAIN) {
        end_flow(flow);
        return;
    }
    buffer_consume(queue, (size_t)MAX(size, 0));
    source_of(flow)->events = queue->size ? 0 : POLLIN;
    sink_of(flow)->events = queue->size ? POLLOUT : POLLERR;
}

/* False if the bytes are over --max-sent. */
static bool inspect(struct port_connection *connection, const char *data, size_t size)
{
    struct sandbox *sandbox = connection->sandbox;
    if (!range_within(sandbox->ports.bytes_sent, size, sandbox->config->grants.max_bytes_sent)) {
        connection->reason = "limit";
        cut(connection);
        return false;
    }
    sandbox->ports.bytes_sent += size;
    leak_scan_search(sandbox, &connection->match_state, "its reply on a port", data, size);
    return true;
}

static void source_ready(void *owner, short events)
{
    static char data[READ_SIZE];
    struct flow *flow = owner;
    (void)events;
    ssize_t size = read(source_of(flow)->fd, data, sizeof data);
    if (size < 0 && errno == EAGAIN)
        return;
    if (size <= 0 || (is_up(flow) && !inspect(flow->connection, data, (size_t)size))) {
        end_flow(flow);
        return;
    }
    flow->bytes += (size_t)size;
    buffer_append(&flow->queue, data, (size_t)size);
    sink_ready(flow, POLLOUT);
}

/* Sets *theirs to the worker's end of the pipe. The flow waits for sink_ready(). */
static bool open_flow(struct port_connection *connection, struct flow *flow, int *theirs)
{
    struct loop *loop = &connection->sandbox->supervisor->loop;
    int ends[2];
    flow->connection = connection;
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
        return false;
    bool up = is_up(flow);
    *theirs = ends[up];
    watch_open(source_of(flow), loop, up ? ends[0] : connection->socket, 0, source_ready, flow);
    watch_open(sink_of(flow), loop, up ? connection->socket : ends[1], 0, sink_ready, flow);
    return true;
}

static json_t *describe(const struct port_connection *connection)
{
    return must(
        json_pack("{s:i, s:O}", "port", connection->dial.port, "client", connection->client));
}

static void free_connection(struct port_connection *connection)
{
    cut(connection);
    operation_end(connection->sandbox, &connection->operation);
    close(connection->socket);
    json_decref(connection->client);
    free(connection);
}

void ports_connect(struct sandbox *sandbox, int socket, struct dial dial, struct buffer *early,
                   const char *client)
{
    struct ports *ports = &sandbox->ports;
    struct port_connection *connection = must(malloc(sizeof *connection));
    *connection =
        (struct port_connection){ports->connections, sandbox, .dial = dial,
                                 json_text(client),  socket,  {connection, .bytes = early->size},
                                 {connection}};
    buffer_move(early, &connection->down.queue);
    autoclose int down = -1;
    autoclose int up = -1;
    if (!open_flow(connection, &connection->down, &down) ||
        !open_flow(connection, &connection->up, &up)) {
        free_connection(connection);
        return;
    }
    ports->connections = connection;
    ports->count++;
    sandbox_raise(sandbox, SOURCE_HOST, "port.opened", describe(connection));
    /* No connection is made that could not be recorded. */
    struct error error;
    if (!sandbox->failed && !operation_begin(sandbox, &connection->operation,
                                             (struct message){MESSAGE_DIAL, .dial = dial},
                                             (int[]){down, up}, 2, &error))
        sandbox_fail(sandbox, &error);
    sink_ready(&connection->down, POLLOUT);
}

/* A client of the host's port learns of a failure only by the end of its connection. */
static void take_answer(struct port_connection *connection)
{
    struct flow *up = &connection->up;
    bool failed = *connection->operation.failure;
    connection->is_answered = true;
    connection->reason = failed ? "no_listener" : NULL;
    if (connection->dial.kind != DIAL_RAW)
        rpc_encode(&up->queue,
                   failed ? json_pack("{s:s, s:i, s:o}", "type", "refused", "problem",
                                      PROBLEM_BAD_GATEWAY, "message",
                                      json_sprintf("nothing listens on the sandbox's port %u",
                                                   connection->dial.port))
                          : json_pack("{s:s}", "type", "connected"),
                   NULL, 0);
    sink_ready(up, POLLOUT);
    if (failed)
        end_flow(&connection->down);
}

static void close_connection(struct port_connection **place)
{
    struct port_connection *connection = *place;
    json_t *fields = describe(connection);
    json_object_update_new(fields, json_pack("{s:I, s:I, s:s?}", "bytes_sent",
                                             json_count(connection->up.bytes), "bytes_received",
                                             json_count(connection->down.bytes), "reason",
                                             connection->reason));
    sandbox_raise(connection->sandbox, SOURCE_HOST, "port.closed", fields);
    *place = connection->next;
    connection->sandbox->ports.count--;
    free_connection(connection);
}

static void stop_listening(struct ports *ports)
{
    while (ports->listener_count > 0)
        watch_close(&ports->listeners[--ports->listener_count].watch);
}

void ports_advance(struct sandbox *sandbox)
{
    struct ports *ports = &sandbox->ports;
    for (struct port_connection **place = &ports->connections, *each; (each = *place);) {
        if (each->operation.done && !each->is_answered)
            take_answer(each);
        if (!each->is_answered || watch_is_open(&each->down.pipe) || watch_is_open(&each->up.pipe))
            place = &each->next;
        else
            close_connection(place);
    }
    if (ports->accepted >= PORTS_MAX_ACCEPTED)
        stop_listening(ports);
    /* What a client sends is an input, and a setup has hosts that no input may reach. */
    bool accepts = ports->count < PORTS_MAX_OPEN && !narrowing_is_in_setup(sandbox);
    for (size_t i = 0; i < ports->listener_count; i++)
        ports->listeners[i].watch.events = accepts ? POLLIN : 0;
}

static void listener_ready(void *owner, short events)
{
    struct port_listener *listener = owner;
    struct ports *ports = &listener->sandbox->ports;
    union socket_address peer = {0};
    char client[INET6_ADDRSTRLEN] = "";
    (void)events;
    int socket = ports->count < PORTS_MAX_OPEN
                     ? accept4(listener->watch.fd, &peer.any, &(socklen_t){sizeof peer},
                               SOCK_CLOEXEC | SOCK_NONBLOCK)
                     : -1;
    if (socket < 0) {
        listener->watch.events = 0;
        return;
    }
    int family = peer.any.sa_family;
    inet_ntop(family, family == AF_INET ? (void *)&peer.ipv4.sin_addr : &peer.ipv6.sin6_addr,
              client, sizeof client);
    ports->accepted++;
    ports_connect(listener->sandbox, socket, (struct dial){listener->guest_port, DIAL_RAW},
                  &(struct buffer){0}, client);
}

static bool listen_on(struct sandbox *sandbox, const char *text, struct error *error)
{
    struct publication publication;
    if (!publication_parse(text, &publication, error))
        return false;
    if (publication.first != publication.last)
        return misused(error,
                       "--publish is '%s', but only a server's policy takes a range: give "
                       "each port by itself",
                       text);
    const union socket_address *host = &publication.host;
    autoclose int fd = socket(host->any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0 ||
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) < 0 ||
        bind(fd, &host->any, sizeof *host) < 0 || listen(fd, SOMAXCONN) < 0)
        return fail_errno_as(error, ERROR_USAGE,
                             "give --publish another address or port of this host; cannot listen "
                             "for '%s'",
                             text);
    struct port_listener *listener = &sandbox->ports.listeners[sandbox->ports.listener_count++];
    *listener = (struct port_listener){sandbox, .guest_port = publication.first};
    watch_open(&listener->watch, &sandbox->supervisor->loop, take_fd(&fd), 0, listener_ready,
               listener);
    return true;
}

bool ports_open(struct sandbox *sandbox, struct error *error)
{
    const json_t *texts = sandbox->config->grants.publish;
    for (size_t i = 0; i < json_array_size(texts) && !sandbox->config->program.served; i++)
        if (!listen_on(sandbox, json_string_value(json_array_get(texts, i)), error))
            return false;
    return true;
}

bool ports_are_granted(const struct sandbox *sandbox, uint64_t port)
{
    const json_t *texts = sandbox->config->grants.publish;
    struct publication each;
    struct error unused;
    for (size_t i = 0; i < json_array_size(texts); i++)
        if (publication_parse(json_string_value(json_array_get(texts, i)), &each, &unused) &&
            port >= each.first && port <= each.last)
            return true;
    return false;
}

static bool is_sending(const struct ports *ports)
{
    const struct port_connection *each = ports->connections;
    while (each && !watch_is_open(&each->up.pipe))
        each = each->next;
    return each;
}

void ports_drain(struct sandbox *sandbox)
{
    struct error ignored;
    int64_t deadline = now_ms() + DRAIN_MS;
    stop_listening(&sandbox->ports);
    while (is_sending(&sandbox->ports) && now_ms() < deadline &&
           sandbox_step(sandbox, deadline, &ignored))
        ports_advance(sandbox);
}

void ports_cut(struct sandbox *sandbox)
{
    struct ports *ports = &sandbox->ports;
    for (size_t i = 0; i < ports->listener_count; i++)
        ports->listeners[i].watch.events = 0;
    for (struct port_connection *each = ports->connections; each; each = each->next)
        cut(each);
}

void ports_close(struct sandbox *sandbox)
{
    stop_listening(&sandbox->ports);
    while (sandbox->ports.connections)
        close_connection(&sandbox->ports.connections);
}
