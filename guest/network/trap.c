#include "guest/network/trap.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/seccomp.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/pidfd.h>
#include <sys/syscall.h>

#include "base/file/io.h"

#ifndef PIDFD_THREAD
#define PIDFD_THREAD O_EXCL
#endif

static void read_address(struct trapped *call, const struct seccomp_data *data)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/mem", call->thread);
    autoclose int memory = open(path, O_RDONLY | O_CLOEXEC);
    uint64_t place = data->args[call->connects ? 1 : 4], size = data->args[call->connects ? 2 : 5];
    if (data->nr == SYS_sendmsg || data->nr == SYS_sendmmsg) {
        struct msghdr first = {0};
        io_read_at(memory, &first, sizeof first, data->args[1]);
        place = (uintptr_t)first.msg_name;
        size = first.msg_namelen;
    }
    if (!place || !io_read_at(memory, &call->address, MIN(size, sizeof call->address), place))
        call->address.ss_family = AF_UNSPEC;
}

bool trap_receive(int listener, struct trapped *call)
{
    struct seccomp_notif notification = {0};
    if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &notification) < 0)
        return false;
    *call = (struct trapped){listener, notification.id, (pid_t)notification.pid,
                             (int)notification.data.args[0], notification.data.nr == SYS_connect};
    read_address(call, &notification.data);
    return true;
}

enum reach trap_read_target(const struct trapped *call, const struct dns *dns,
                            struct frame_target *target)
{
    struct sockaddr_in four;
    struct sockaddr_in6 six;
    memcpy(&four, &call->address, sizeof four);
    memcpy(&six, &call->address, sizeof six);
    *target = (struct frame_target){ntohs(four.sin_port)};

    if (six.sin6_family == AF_INET6 && !IN6_IS_ADDR_V4MAPPED(&six.sin6_addr)) {
        inet_ntop(AF_INET6, &six.sin6_addr, target->host, sizeof target->host);
        bool own = IN6_IS_ADDR_LOOPBACK(&six.sin6_addr) || IN6_IS_ADDR_UNSPECIFIED(&six.sin6_addr);
        return own ? REACH_LOOPBACK : REACH_ADDRESS;
    }
    if (six.sin6_family == AF_INET6)
        four.sin_addr.s_addr = six.sin6_addr.s6_addr32[3];
    else if (four.sin_family != AF_INET)
        return REACH_NONE;

    uint32_t address = ntohl(four.sin_addr.s_addr);
    if (address == DNS_SERVER_ADDRESS)
        return REACH_NONE;
    const char *name = dns_name(dns, address);
    if (name) {
        memcpy(target->host, name, strlen(name));
        return REACH_NAME;
    }
    inet_ntop(AF_INET, &four.sin_addr, target->host, sizeof target->host);
    return address == INADDR_ANY || address >> 24 == IN_LOOPBACKNET ? REACH_LOOPBACK
                                                                    : REACH_ADDRESS;
}

int trap_take_socket(const struct trapped *call)
{
    autoclose int thread = pidfd_open(call->thread, PIDFD_THREAD);
    return thread < 0 ? -1 : pidfd_getfd(thread, call->fd, 0);
}

/* These fail only if the task has been killed. */

void trap_answer(const struct trapped *call, int failure)
{
    ioctl(call->listener, SECCOMP_IOCTL_NOTIF_SEND,
          &(struct seccomp_notif_resp){call->id, .error = -failure});
}

void trap_let_pass(const struct trapped *call)
{
    ioctl(call->listener, SECCOMP_IOCTL_NOTIF_SEND,
          &(struct seccomp_notif_resp){call->id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE});
}

int socket_option(int fd, int option)
{
    int value;
    return getsockopt(fd, SOL_SOCKET, option, &value, &(socklen_t){sizeof value}) < 0 ? -1 : value;
}
