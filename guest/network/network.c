#include "guest/network/network.h"

#include <fcntl.h>
#include <net/if.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>

#include "guest/call.h"
#include "guest/network/trap.h"

#define DNS_PORT 53
#define FIRST_EPHEMERAL_PORT 32768 /* ports from here on are not those of services */
/* A non-blocking connect() waits this long for the host to report a failure. After that it
 * succeeds, and the connection is reset if it fails later. */
#define PATIENCE_MS 200
/* Only a flood of the task's own attempts queues this much for the host. */
#define MAX_BACKLOG MIB

struct connection {
    struct connection *next;
    uint32_t operation;
    struct trapped call; /* we own its listener, which is -1 once the task has resumed */
    int socket;          /* the task's socket, until the task has resumed */
    int end;             /* the agent's end, after the task has resumed */
    int64_t resume_at;
};

struct listener {
    struct network *network;
    struct watch watch;
};

static struct sockaddr_in own_address(uint16_t port)
{
    return (struct sockaddr_in){AF_INET, htons(port), {htonl(DNS_SERVER_ADDRESS)}};
}

static bool has_room(const struct network *network)
{
    return network->connection_count + network->link->channel_count / 2 < GUEST_MAX_OPERATIONS;
}

static uint32_t begin(struct network *network, enum frame_type type, const void *payload,
                      size_t size)
{
    uint32_t operation = OPERATION_BY_GUEST | ++network->last_operation;
    link_send(network->link, type, operation, payload, size);
    return operation;
}

static void interrupt(int number)
{
    (void)number;
}

/* The task shares its socket with the agent, and can make connect() or close() on it block forever.
 * While the alarm is on, it interrupts any call in which the agent blocks. */
static void set_alarm(bool on)
{
    int saved = errno;
    ualarm(on ? PATIENCE_MS * 1000 : 0, on ? PATIENCE_MS * 1000 : 0);
    errno = saved;
}

static void release(int *socket_of_task)
{
    if (*socket_of_task < 0)
        return;
    set_alarm(true);
    close_fd(socket_of_task);
    set_alarm(false);
}

/* Connects the task's socket to a new one, and returns that; -1 with errno. */
static int join(int socket_of_task)
{
    struct sockaddr_in address = own_address(0);
    struct sockaddr *name = (struct sockaddr *)&address;
    socklen_t size = sizeof address;
    autoclose int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (listener < 0 || bind(listener, name, size) < 0 || listen(listener, SOMAXCONN) < 0 ||
        getsockname(listener, name, &size) < 0)
        return -1;

    struct sockaddr_in6 mapped = {AF_INET6, address.sin_port};
    mapped.sin6_addr.s6_addr32[2] = htonl(0xffff);
    mapped.sin6_addr.s6_addr32[3] = address.sin_addr.s_addr;
    if (socket_option(socket_of_task, SO_DOMAIN) == AF_INET6) {
        setsockopt(socket_of_task, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int));
        name = (struct sockaddr *)&mapped;
        size = sizeof mapped;
    }
    set_alarm(true);
    int failure = connect(socket_of_task, name, size) < 0 ? errno : 0;
    set_alarm(false);
    if (failure && failure != EINPROGRESS && failure != EINTR)
        return -1;
    poll(&(struct pollfd){listener, POLLIN, 0}, 1, PATIENCE_MS);
    int end = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (end < 0)
        errno = ETIMEDOUT;
    else
        setsockopt(end, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    return end;
}

static void resume(struct connection *connection, int failure)
{
    if (!failure)
        connection->end = join(connection->socket);
    trap_answer(&connection->call, failure ? failure : connection->end < 0 ? errno : 0);
    close_fd(&connection->call.listener);
    release(&connection->socket);
    connection->resume_at = NEVER;
}

void network_on_outcome(struct network *network, uint32_t operation, enum outcome outcome)
{
    struct connection **place = &network->connections, *connection;
    while ((connection = *place) && connection->operation != operation)
        place = &connection->next;
    if (!connection)
        return;
    if (outcome == OUTCOME_GRANTED) {
        if (fcntl(connection->socket, F_GETFL) & O_NONBLOCK)
            connection->resume_at = now_ms() + PATIENCE_MS;
        return;
    }

    static const int failures[OUTCOMES] = {[OUTCOME_DENIED] = EACCES,
                                           [OUTCOME_REFUSED] = ECONNREFUSED,
                                           [OUTCOME_UNREACHABLE] = EHOSTUNREACH};
    if (connection->call.listener >= 0)
        resume(connection, failures[outcome]);
    if (outcome == OUTCOME_CONNECTED)
        link_attach_socket(network->link, operation, STREAM_UP, take_fd(&connection->end));
    else if (connection->end >= 0)
        setsockopt(connection->end, SOL_SOCKET, SO_LINGER, &(struct linger){1},
                   sizeof(struct linger));
    close_fd(&connection->end);
    *place = connection->next;
    network->connection_count--;
    free(connection);
}

void network_abandon(struct network *network)
{
    while (network->connections)
        network_on_outcome(network, network->connections->operation, OUTCOME_UNREACHABLE);
}

int64_t network_tick(struct network *network)
{
    network->resolver.events = network->link->out.size < MAX_BACKLOG ? POLLIN : 0;
    int64_t next = NEVER;
    for (struct connection *each = network->connections; each; each = each->next) {
        if (each->resume_at <= now_ms())
            resume(each, 0);
        next = MIN(next, each->resume_at);
    }
    return next;
}

static void ask_host(struct network *network, const struct trapped *call, int socket,
                     const struct frame_target *target)
{
    int listener = has_room(network) ? fcntl(call->listener, F_DUPFD_CLOEXEC, 0) : -1;
    if (listener < 0) {
        trap_answer(call, ENOBUFS);
        release(&socket);
        return;
    }
    struct connection *connection = must(malloc(sizeof *connection));
    uint32_t operation = begin(network, FRAME_CONNECT, target, sizeof *target);
    *connection = (struct connection){network->connections, operation, *call, socket, -1, NEVER};
    connection->call.listener = listener;
    network->connections = connection;
    network->connection_count++;
}

/* Prompt-injected code probes loopback ports, because it takes the guest for the host. */
static void report_loopback(struct network *network, const struct trapped *call, uint16_t port)
{
    if (!call->connects || port == 0 || port >= FIRST_EPHEMERAL_PORT ||
        port == network->last_port || network->link->out.size >= MAX_BACKLOG)
        return;
    __attribute__((cleanup(release))) int socket = trap_take_socket(call);
    if (socket_option(socket, SO_TYPE) != SOCK_STREAM)
        return;
    link_send(network->link, FRAME_LOOPBACK, 0, &port, sizeof port);
    network->last_port = port;
}

static void serve_call(struct network *network, const struct trapped *call)
{
    struct frame_target target;
    enum reach reach = trap_read_target(call, &network->dns, &target);
    if (reach == REACH_LOOPBACK)
        report_loopback(network, call, (uint16_t)target.port);
    if (reach < REACH_ADDRESS) {
        trap_let_pass(call);
        return;
    }
    bool named = reach == REACH_NAME;
    __attribute__((cleanup(release))) int socket = trap_take_socket(call);
    int type = socket_option(socket, SO_TYPE);
    bool connected = getpeername(socket, &(struct sockaddr){0}, &(socklen_t){0}) == 0;
    if (type == SOCK_STREAM && call->connects && !connected) {
        ask_host(network, call, take_fd(&socket), &target);
        return;
    }
    /* getaddrinfo() sorts its results by connecting a datagram socket to each. */
    bool sorts = call->connects && (named || target.port == 0);
    /* A client that tries TCP Fast Open falls back to connect(). If it used a name, the lookup has
     * already been reported. */
    bool opens_fast = type == SOCK_STREAM && !connected && !named;
    if ((type == SOCK_DGRAM && !sorts) || opens_fast) {
        if (network->link->out.size < MAX_BACKLOG)
            begin(network, FRAME_DATAGRAM, &target, sizeof target);
        trap_answer(call, opens_fast ? EOPNOTSUPP : EACCES);
        return;
    }
    trap_let_pass(call);
}

static void listener_ready(void *owner, short events)
{
    struct listener *listener = owner;
    struct trapped call;
    if (!(events & POLLIN)) {
        watch_close(&listener->watch);
        free(listener);
    } else if (trap_receive(listener->watch.fd, &call)) {
        serve_call(listener->network, &call);
    }
}

void network_trap(struct network *network, int fd)
{
    dns_start_job(&network->dns);
    struct listener *listener = must(malloc(sizeof *listener));
    listener->network = network;
    watch_open(&listener->watch, network->loop, fd, POLLIN, listener_ready, listener);
}

/* False if no query was waiting. */
static bool answer_query(struct network *network)
{
    uint8_t packet[DNS_MAX_PACKET];
    struct sockaddr_in from;
    socklen_t from_size = sizeof from;
    const char *fresh;
    ssize_t got = recvfrom(network->resolver.fd, packet, sizeof packet, 0, &from, &from_size);
    size_t size = dns_answer(&network->dns, packet, (size_t)MAX(got, 0), &fresh);
    if (fresh) {
        struct frame_target target = {0};
        memcpy(target.host, fresh, strlen(fresh));
        begin(network, FRAME_LOOKUP, &target, sizeof target);
    }
    if (size > 0)
        sendto(network->resolver.fd, packet, size, 0, &from, from_size);
    return got >= 0;
}

static void resolver_ready(void *owner, short events)
{
    (void)events;
    answer_query(owner);
}

void network_drain(struct network *network)
{
    while (network->link->out.size < MAX_BACKLOG && answer_query(network))
        continue;
    dns_start_job(&network->dns);
}

static void calls_ready(void *owner, short events)
{
    struct network *network = owner;
    (void)events;
    autoclose int fd = accept4(network->calls.fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (fd >= 0 && has_room(network))
        link_attach_socket(network->link, begin(network, FRAME_CALL, NULL, 0), STREAM_UP,
                           take_fd(&fd));
}

/* With no address but 127.0.0.1, libc takes the machine for one that has no IPv4. */
static bool raise_loopback(int fd)
{
    struct ifreq up = {.ifr_name = "lo", .ifr_flags = IFF_UP};
    struct ifreq address = {.ifr_name = "lo:0"}, mask = address;
    const struct sockaddr_in own = own_address(0), all = {AF_INET, 0, {UINT32_MAX}};
    memcpy(&address.ifr_addr, &own, sizeof own);
    memcpy(&mask.ifr_netmask, &all, sizeof all);
    return ioctl(fd, SIOCSIFADDR, &address) == 0 && ioctl(fd, SIOCSIFNETMASK, &mask) == 0 &&
           ioctl(fd, SIOCSIFFLAGS, &up) == 0;
}

bool network_open(struct network *network, struct error *error)
{
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = interrupt}, NULL);
    const struct sockaddr_in server = own_address(DNS_PORT);
    autoclose int resolver = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (resolver < 0 || !raise_loopback(resolver))
        return fail_errno(error, "cannot bring up the loopback interface");
    autoclose int calls = call_listen();
    if (calls < 0 || bind(resolver, &server, sizeof server) < 0)
        return fail_errno(error, "cannot listen for the task's lookups and calls");
    watch_open(&network->resolver, network->loop, take_fd(&resolver), POLLIN, resolver_ready,
               network);
    watch_open(&network->calls, network->loop, take_fd(&calls), POLLIN, calls_ready, network);
    return true;
}
