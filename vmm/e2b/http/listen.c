#include "e2b/http/listen.h"

#include <netdb.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

#include "base/text.h"
#include "base/units.h"

static bool resolve(const char *address, struct addrinfo **found, struct error *error)
{
    autofree char *copy = text_copy(address, SIZE_MAX);
    char *host = copy, *colon = strrchr(copy, ':');
    const char *port = colon ? colon + 1 : copy;
    uint64_t number;
    if (colon)
        *colon = '\0';
    if (colon && *host == '[' && colon[-1] == ']') {
        colon[-1] = '\0';
        host++;
    }
    if (!units_parse_count(port, &number) || number > UINT16_MAX)
        return misused(error, "listen is '%s': give ADDRESS:PORT, such as 127.0.0.1:8700", address);
    const struct addrinfo hints = {.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
    int failure = getaddrinfo(colon && *host ? host : "127.0.0.1", port, &hints, found);
    return !failure || misused(error, "cannot listen on '%s': %s", address, gai_strerror(failure));
}

static void describe(const struct addrinfo *address, struct place *place)
{
    char host[64] = "", port[8] = "";
    getnameinfo(address->ai_addr, address->ai_addrlen, host, sizeof host, port, sizeof port,
                NI_NUMERICHOST | NI_NUMERICSERV);
    snprintf(place->text, sizeof place->text, address->ai_family == AF_INET6 ? "[%s]:%s" : "%s:%s",
             host, port);
    place->is_loopback = strncmp(host, "127.", strlen("127.")) == 0 || strcmp(host, "::1") == 0;
}

int listen_open(const char *address, bool binds, struct place *place, struct error *error)
{
    struct addrinfo *found;
    if (!resolve(address, &found, error))
        return -1;
    int fd = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0 ||
        (binds && (bind(fd, found->ai_addr, found->ai_addrlen) < 0 || listen(fd, SOMAXCONN) < 0 ||
                   getsockname(fd, found->ai_addr, &found->ai_addrlen) < 0))) {
        error_set(error, ERROR_HOST, errno, "give --listen another address; cannot listen on '%s'",
                  address);
        close_fd(&fd);
    } else {
        describe(found, place);
    }
    freeaddrinfo(found);
    return fd;
}
