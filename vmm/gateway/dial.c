#include "gateway/dial.h"

#include <netdb.h>
#include <netinet/tcp.h>
#include <resolv.h>
#include <stdio.h>
#include <string.h>

#include "base/loop.h"
#include "gateway/http/http.h"

#define MAX_ADDRESSES 16
#define DIAL_TIMEOUT_MS 30000
#define ATTEMPT_DELAY_MS 250 /* between attempts on successive addresses, as in RFC 8305 */

struct addresses {
    struct host hosts[MAX_ADDRESSES];
    size_t count;
};

static void add(struct addresses *addresses, const struct host *address)
{
    if (addresses->count < MAX_ADDRESSES)
        addresses->hosts[addresses->count++] = *address;
}

static bool find_pins(const struct config *config, const struct host *name, struct addresses *found)
{
    for (size_t i = 0; i < config->pin_count; i++) {
        if (host_covers(&config->pins[i].name, name))
            add(found, &config->pins[i].address);
    }
    return found->count > 0;
}

static bool resolve(struct connection *connection, const struct host *host, struct addresses *found)
{
    if (host->kind == HOST_NETWORK) {
        add(found, host);
        return true;
    }
    /* The host's search domains are turned off, because they would turn an allowed name into one
     * that is not allowed. `_res` is thread-local. */
    if (res_init() < 0)
        return connection_fail(connection, "cannot set the resolver up");
    _res.options &= ~(unsigned long)(RES_DNSRCH | RES_DEFNAMES);

    struct addrinfo *results, hints = {.ai_socktype = SOCK_STREAM};
    int status = getaddrinfo(host->name, NULL, &hints, &results);
    if (status != 0)
        return connection_fail(connection, "cannot resolve %s: %s", host->name,
                               gai_strerror(status));
    for (const struct addrinfo *result = results; result; result = result->ai_next) {
        struct host address;
        if (result->ai_family == AF_INET)
            host_from_address(&address, AF_INET,
                              &((struct sockaddr_in *)result->ai_addr)->sin_addr);
        else
            host_from_address(&address, AF_INET6,
                              &((struct sockaddr_in6 *)result->ai_addr)->sin6_addr);
        add(found, &address);
    }
    freeaddrinfo(results);
    return true;
}

/* Removes the addresses that the policy does not permit. The denial does not quote them, so that
 * the guest learns nothing of the host's network. */
static bool keep_permitted(struct connection *connection, struct addresses *addresses)
{
    size_t kept = 0;
    for (size_t i = 0; i < addresses->count; i++) {
        const struct host *address = &addresses->hosts[i];
        if (policy_permits_address(connection->config, address, connection->target.ports[0]))
            addresses->hosts[kept++] = *address;
    }
    addresses->count = kept;
    return kept > 0 || connection_deny(connection, REASON_PRIVATE_ADDRESS,
                                       "its address is not public, and is not allowed or pinned");
}

/* Returns a socket that is connecting, or -1 with errno set. */
static int start_connecting(const struct host *address, uint16_t port)
{
    struct sockaddr_in ipv4 = {.sin_family = AF_INET, .sin_port = htons(port)};
    struct sockaddr_in6 ipv6 = {.sin6_family = AF_INET6, .sin6_port = htons(port)};
    memcpy(&ipv6.sin6_addr, address->address, sizeof ipv6.sin6_addr);
    ipv4.sin_addr.s_addr = ipv6.sin6_addr.s6_addr32[3];

    bool is_ipv4 = host_is_ipv4(address);
    autoclose int fd = socket(is_ipv4 ? AF_INET : AF_INET6, SOCK_STREAM | SOCK_NONBLOCK, 0);
    if (fd < 0)
        return -1;
    /* Nagle's algorithm would only add delay: the guest's TCP stack has already applied it, if the
     * program wanted that. */
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    int status = is_ipv4 ? connect(fd, (struct sockaddr *)&ipv4, sizeof ipv4)
                         : connect(fd, (struct sockaddr *)&ipv6, sizeof ipv6);
    return status == 0 || errno == EINPROGRESS ? take_fd(&fd) : -1;
}

/* Attempts to connect overlap ("Happy Eyeballs"), so that an address that never answers causes
 * little delay. */
struct race {
    struct pollfd attempts[MAX_ADDRESSES];
    size_t started, pending;
    int failure; /* the last errno; but ECONNREFUSED is kept, as the most informative */
};

static void race_note_failure(struct race *race, int failure)
{
    if (race->failure != ECONNREFUSED)
        race->failure = failure;
}

/* Returns the socket of an attempt that succeeds within the time, or -1. */
static int race_wait(struct race *race, int64_t milliseconds)
{
    if (poll(race->attempts, race->started, (int)milliseconds) <= 0)
        return -1;
    for (size_t i = 0; i < race->started; i++) {
        struct pollfd *attempt = &race->attempts[i];
        if (!attempt->revents)
            continue;
        int failure = EIO;
        getsockopt(attempt->fd, SOL_SOCKET, SO_ERROR, &failure, &(socklen_t){sizeof failure});
        if (!failure)
            return take_fd(&attempt->fd);
        race_note_failure(race, failure);
        close_fd(&attempt->fd);
        race->pending--;
    }
    return -1;
}

static enum gateway_outcome connect_any(struct connection *connection,
                                        const struct addresses *addresses, const struct rule *peer)
{
    struct race race = {0};
    int fd = -1;
    int64_t deadline = now_ms() + DIAL_TIMEOUT_MS, left;
    while (fd < 0 && (left = deadline - now_ms()) > 0) {
        if (race.started < addresses->count) {
            int attempt = start_connecting(&addresses->hosts[race.started], peer->ports[0]);
            race.attempts[race.started++] = (struct pollfd){attempt, POLLOUT, 0};
            if (attempt < 0) {
                race_note_failure(&race, errno);
                continue;
            }
            race.pending++;
        }
        if (race.pending == 0)
            break;
        fd = race_wait(&race, race.started < addresses->count ? ATTEMPT_DELAY_MS : left);
    }
    for (size_t i = 0; i < race.started; i++)
        close_fd(&race.attempts[i].fd);

    connection->server.fd = fd;
    if (fd >= 0)
        return GATEWAY_CONNECTED;
    int failure = race.pending ? ETIMEDOUT : race.failure;
    connection_fail(connection, "cannot connect to %s: %s", peer->host.name, strerror(failure));
    return failure == ECONNREFUSED ? GATEWAY_REFUSED : GATEWAY_UNREACHABLE;
}

/* Sends CONNECT, and returns the status of the proxy's reply, or 0 if there is none. Any bytes
 * after the reply's head come from the server, and stay in the queue. */
static unsigned request_tunnel(struct stream *proxy, const struct host *host, uint16_t port)
{
    bool bracket = strchr(host->name, ':');
    char authority[GATEWAY_HOST_SIZE + 8], request[2 * sizeof authority + 32];
    snprintf(authority, sizeof authority, bracket ? "[%s]:%u" : "%s:%u", host->name, port);
    snprintf(request, sizeof request, "CONNECT %s HTTP/1.1\r\nHost: %s\r\n\r\n", authority,
             authority);
    stream_write(proxy, request, strlen(request));

    struct http reply;
    http_open(&reply, HTTP_RESPONSE);
    reply.bodiless = true;
    proxy->wants_read = true;
    int64_t deadline = now_ms() + DIAL_TIMEOUT_MS;
    enum http_step step = HTTP_STEP_MORE;
    while (step == HTTP_STEP_MORE && !proxy->read_closed && stream_wait(proxy, NULL, deadline))
        step = http_read(&reply, &proxy->in);
    http_close(&reply);
    return step == HTTP_STEP_HEAD ? reply.parser.status_code : 0;
}

/* The operator chose the proxy, so its own address needs no check. */
static enum gateway_outcome tunnel(struct connection *connection, const struct host *host)
{
    const struct rule *proxy = &connection->config->proxy;
    struct addresses addresses = {0};
    if ((!find_pins(connection->config, &proxy->host, &addresses) &&
         !resolve(connection, &proxy->host, &addresses)) ||
        connect_any(connection, &addresses, proxy) != GATEWAY_CONNECTED)
        return GATEWAY_UNREACHABLE;

    unsigned status = request_tunnel(&connection->server, host, connection->target.ports[0]);
    if (status / 100 == 2)
        return GATEWAY_CONNECTED;
    if (status)
        connection_fail(connection, "the proxy answered with status %u", status);
    else
        connection_fail(connection, "the proxy gave no answer in HTTP");
    return status ? GATEWAY_REFUSED : GATEWAY_UNREACHABLE;
}

enum gateway_outcome dial(struct connection *connection)
{
    const struct config *config = connection->config;
    const struct host *host = &connection->target.host;
    struct addresses addresses = {0};
    if (!find_pins(config, host, &addresses)) {
        if (config->has_proxy && host->kind == HOST_NAME)
            return tunnel(connection, host);
        if (!resolve(connection, host, &addresses))
            return GATEWAY_UNREACHABLE;
        if (!keep_permitted(connection, &addresses))
            return GATEWAY_DENIED;
    }
    if (config->has_proxy)
        return tunnel(connection, &addresses.hosts[0]);
    return connect_any(connection, &addresses, &connection->target);
}
