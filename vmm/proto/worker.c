#include "proto/worker.h"

#include <string.h>
#include <sys/socket.h>

union control {
    struct cmsghdr header;
    char space[CMSG_SPACE(PACKET_MAX_FDS * sizeof(int))];
};

char *strings_add(char *end, const char *text, size_t size)
{
    end = mempcpy(end, text, strnlen(text, size));
    *end = '\0';
    return end + 1;
}

const char *strings_next(struct strings *strings)
{
    const char *text = strings->next;
    if (text >= strings->end)
        return "";
    strings->next += strlen(text) + 1;
    return text;
}

bool reserved_covers(const struct buffer *reserved, const char *path)
{
    for (struct strings tops = strings_of(buffer_data(reserved), reserved->size);
         tops.next < tops.end;) {
        const char *top = strings_next(&tops);
        size_t size = strlen(top);
        if (size == 0 || (strncasecmp(path, top, size) == 0 && (!path[size] || path[size] == '/')))
            return true;
    }
    return false;
}

bool packet_send(int socket, struct iovec *parts, size_t count, const int *fds, size_t fd_count)
{
    struct msghdr packet = {.msg_iov = parts, .msg_iovlen = count};
    union control control = {.space = {0}};
    if (fd_count > 0) {
        control.header.cmsg_len = CMSG_LEN(fd_count * sizeof *fds);
        control.header.cmsg_level = SOL_SOCKET;
        control.header.cmsg_type = SCM_RIGHTS;
        memcpy(control.space + CMSG_LEN(0), fds, fd_count * sizeof *fds);
        packet.msg_control = &control;
        packet.msg_controllen = CMSG_SPACE(fd_count * sizeof *fds);
    }
    return sendmsg(socket, &packet, MSG_NOSIGNAL) >= 0;
}

bool message_send(int socket, const struct message *message, const void *data, size_t size,
                  const int *fds, size_t fd_count)
{
    struct iovec parts[] = {{(void *)message, sizeof *message}, {(void *)data, size}};
    return packet_send(socket, parts, COUNT(parts), fds, fd_count);
}

ssize_t packet_receive(int socket, struct iovec *parts, size_t count, int *fds, size_t *fd_count)
{
    union control control;
    /* With the padding of CMSG_SPACE, the kernel would pass one descriptor more than fits. */
    size_t room = *fd_count ? CMSG_LEN(*fd_count * sizeof *fds) : 0;
    struct msghdr header = {.msg_iov = parts,
                            .msg_iovlen = count,
                            .msg_control = room ? &control : NULL,
                            .msg_controllen = room};
    ssize_t size = recvmsg(socket, &header, 0);
    *fd_count = 0;
    if (size >= 0 && room && header.msg_controllen > 0) {
        *fd_count = (control.header.cmsg_len - CMSG_LEN(0)) / sizeof *fds;
        memcpy(fds, control.space + CMSG_LEN(0), *fd_count * sizeof *fds);
    }
    if (size < 0 || !(header.msg_flags & (MSG_TRUNC | MSG_CTRUNC)))
        return size;
    while (*fd_count > 0)
        close_fd(&fds[--*fd_count]);
    errno = EBADMSG;
    return -1;
}

bool message_receive(int socket, struct packet *packet, bool takes_fds)
{
    struct iovec parts[] = {{&packet->message, sizeof packet->message},
                            {packet->data, MESSAGE_MAX_DATA}};
    packet->fd_count = takes_fds ? COUNT(packet->fds) : 0;
    ssize_t size = packet_receive(socket, parts, COUNT(parts), packet->fds, &packet->fd_count);
    if (size < 0)
        return false;
    if ((size_t)size < sizeof packet->message) {
        packet_close_fds(packet);
        errno = size == 0 ? EPIPE : EBADMSG;
        return false;
    }
    packet->size = (size_t)size - sizeof packet->message;
    packet->data[packet->size] = '\0';
    return true;
}

void packet_close_fds(struct packet *packet)
{
    while (packet->fd_count > 0)
        close_fd(&packet->fds[--packet->fd_count]);
}
