#include "gateway/admit.h"

#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

#include "base/loop.h"
#include "base/text.h"
#include "base/utf8.h"
#include "gateway/http/secret.h"
#include "gateway/relay.h"

#define STACK_SIZE (512 * KIB)

/* Returns false if the request holds no valid host. host->name is then the guest's text, escaped so
 * that it is safe to show. */
static bool read_host(const struct gateway_request *request, struct host *host)
{
    size_t size = strnlen(request->host, sizeof request->host);
    if (size < sizeof request->host && host_parse(request->host, size, host))
        return true;
    autobuffer struct buffer shown = {0};
    text_escape(&shown, request->host, size);
    size = utf8_whole(buffer_data(&shown), MIN(shown.size, sizeof host->name - 1));
    *host = (struct host){0};
    memcpy(host->name, buffer_data(&shown), size);
    return false;
}

void admit_report(const struct gateway *gateway, const struct gateway_request *request)
{
    struct host host;
    bool valid = read_host(request, &host);
    struct gateway_event event = {GATEWAY_EVENT_LOOKUP};
    const struct allow_rule *allow_rule = NULL;
    if (request->kind == GATEWAY_DATAGRAM)
        event =
            (struct gateway_event){GATEWAY_EVENT_DENIED, REASON_NOT_TCP, (uint16_t)request->port};
    else if (valid)
        allow_rule = scope_find_host(&gateway->scope, &host);
    snprintf(event.host, sizeof event.host, "%s", host.name);
    snprintf(event.rule, sizeof event.rule, "%s", allow_rule ? allow_rule->text : "");
    gateway_report(&event);
}

static bool check_target(struct connection *connection, const struct gateway_request *request)
{
    struct rule *target = &connection->target;
    bool valid_port = request->port > 0 && request->port <= UINT16_MAX;
    target->ports[0] = target->ports[1] = valid_port ? (uint16_t)request->port : 0;
    if (!read_host(request, &target->host) || !valid_port)
        return connection_deny(connection, REASON_BAD_NAME, "that is not a host and a port");
    connection->decision = scope_decide(&connection->gateway->scope, target);
    if (!connection->decision.allow_rule)
        return connection_deny(connection, REASON_NO_RULE, "%s", "");
    return secret_check_host(connection);
}

/* The rate limit is a token bucket that holds one second's worth of connections. */
static bool take_token(struct gateway *gateway)
{
    double rate = (double)gateway->config.max_rate;
    int64_t now = now_us();
    double earned = gateway->refill_time ? rate * (double)(now - gateway->refill_time) / 1e6 : rate;
    gateway->tokens = MIN(rate, gateway->tokens + earned);
    gateway->refill_time = now;
    if (gateway->tokens < 1)
        return false;
    gateway->tokens--;
    return true;
}

static bool check_limits(struct connection *connection)
{
    struct gateway *gateway = connection->gateway;
    const struct config *config = connection->config;
    if (connection->guest.fd < 0)
        return connection_deny(connection, REASON_LIMIT, "the gateway is out of descriptors");
    if (gateway->connection_count > config->max_connections)
        return connection_deny(connection, REASON_LIMIT, "the task may have %ju connections open",
                               (uintmax_t)config->max_connections);
    if (gateway->bytes_sent > config->max_bytes_sent)
        return connection_deny(connection, REASON_LIMIT, "the task may send %ju bytes in all",
                               (uintmax_t)config->max_bytes_sent);
    if (!take_token(gateway))
        return connection_deny(connection, REASON_LIMIT,
                               "the task may open %ju connections a second",
                               (uintmax_t)config->max_rate);
    return true;
}

static struct connection *add_connection(struct gateway *gateway, uint32_t number, int fd)
{
    struct connection *connection = must(calloc(1, sizeof *connection));
    connection->gateway = gateway;
    connection->config = gateway->scope.config;
    connection->number = number;
    connection->guest.fd = fd;
    connection->server.fd = -1;

    pthread_mutex_lock(&gateway->lock);
    connection->next = gateway->connections;
    gateway->connections = connection;
    gateway->connection_count++;
    pthread_mutex_unlock(&gateway->lock);
    return connection;
}

/* The count drops before the event is sent and the sockets are closed. A guest that sees one
 * connection end can therefore always open another in its place. */
static void remove_connection(struct connection *connection)
{
    struct gateway *gateway = connection->gateway;
    pthread_mutex_lock(&gateway->lock);
    struct connection **link = &gateway->connections;
    while (*link != connection)
        link = &(*link)->next;
    *link = connection->next;
    gateway->connection_count--;
    connection_report(connection, REASON_NONE, connection->text);
    pthread_mutex_unlock(&gateway->lock);

    stream_close(&connection->guest);
    stream_close(&connection->server);
    buffer_free(&connection->recent);
    free(connection);
}

static void *run_connection(void *connection)
{
    relay_connection(connection);
    remove_connection(connection);
    return NULL;
}

static bool start_thread(struct connection *connection)
{
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    bool started = pthread_create(&thread, &attributes, run_connection, connection) == 0;
    pthread_attr_destroy(&attributes);
    return started || connection_deny(connection, REASON_LIMIT, "the gateway is out of threads");
}

void admit_connection(struct gateway *gateway, const struct gateway_request *request, int fd)
{
    struct connection *connection = add_connection(gateway, request->connection, fd);
    if (check_target(connection, request) && check_limits(connection)) {
        gateway_answer(request->connection, GATEWAY_GRANTED);
        if (start_thread(connection))
            return;
    }
    gateway_answer(request->connection, GATEWAY_DENIED);
    remove_connection(connection);
}

/* The guest's socket stays open for as long as the connection is in the list. Once it is shut down,
 * the kernel passes no further byte, whatever the connection's own thread is doing. */
void admit_review(struct gateway *gateway)
{
    const struct scope *scope = &gateway->scope;
    pthread_mutex_lock(&gateway->lock);
    for (struct connection *open = gateway->connections; open; open = open->next) {
        if (open->config == scope->config && scope_decide(scope, &open->target).allow_rule)
            continue;
        open->is_cut = true;
        shutdown(open->guest.fd, SHUT_RDWR);
        connection_report(open, REASON_NONE, "it was cut when its host was closed");
    }
    pthread_mutex_unlock(&gateway->lock);
}

void admit_stop(struct gateway *gateway)
{
    pthread_mutex_lock(&gateway->lock);
    for (struct connection *open = gateway->connections; open; open = open->next)
        connection_report(open, REASON_NONE, "");
}
