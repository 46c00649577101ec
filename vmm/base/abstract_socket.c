#include "base/abstract_socket.h"

#include <string.h>
#include <sys/un.h>

/* It is no datagram socket, with which a confined process could still send to any socket of the
 * host by its name. */
static int open_socket(const char *name, bool listens)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    size_t length = strlen(name);
    errno = ENAMETOOLONG;
    if (length >= sizeof address.sun_path)
        return -1;
    memcpy(address.sun_path + 1, name, length);
    socklen_t size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + length);
    const struct sockaddr *generic = (const struct sockaddr *)&address;
    autoclose int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    bool ready = fd >= 0 && (listens ? bind(fd, generic, size) == 0 && listen(fd, SOMAXCONN) == 0
                                     : connect(fd, generic, size) == 0);
    return ready ? take_fd(&fd) : -1;
}

int abstract_listen(const char *name)
{
    return open_socket(name, true);
}

int abstract_connect(const char *name)
{
    return open_socket(name, false);
}

bool abstract_identify_peer(int fd, struct ucred *peer)
{
    return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, peer, &(socklen_t){sizeof *peer}) == 0;
}

bool abstract_peer_is_same_user(int fd)
{
    struct ucred peer;
    return abstract_identify_peer(fd, &peer) && peer.uid == geteuid();
}
