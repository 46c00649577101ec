#include "guest/network/ports.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>

#include "guest/network/trap.h"

/* Loopback refuses at once. A connection that takes longer waits for a server that is busy. */
#define REFUSAL_MS 10

/* Returns a socket that is connected or will be, or -1. */
static int dial(const void *address, socklen_t size)
{
    int family = ((const struct sockaddr *)address)->sa_family;
    autoclose int fd = socket(family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) < 0 ||
        (connect(fd, address, size) < 0 && errno != EINPROGRESS))
        return -1;
    poll(&(struct pollfd){fd, POLLOUT, 0}, 1, REFUSAL_MS);
    return socket_option(fd, SO_ERROR) == 0 ? take_fd(&fd) : -1;
}

/* A server for "localhost" may listen on either address. */
void ports_dial(struct link *link, uint32_t operation, uint16_t port)
{
    static const char failure[] = "nothing listens";
    const struct sockaddr_in ipv4 = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
    const struct sockaddr_in6 ipv6 = {AF_INET6, htons(port), .sin6_addr = IN6ADDR_LOOPBACK_INIT};
    int fd = dial(&ipv4, sizeof ipv4);
    fd = fd >= 0 ? fd : dial(&ipv6, sizeof ipv6);
    link_send(link, FRAME_DONE, operation, failure, fd < 0 ? strlen(failure) : 0);
    link_attach_socket(link, operation, STREAM_UP, fd);
}
