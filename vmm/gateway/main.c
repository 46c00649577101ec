/* mvbox-gateway: a sandbox's only way to the network. proto/gateway.h says how it is started. */
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

#include "base/text.h"
#include "gateway/admit.h"
#include "gateway/confine.h"
#include "gateway/policy.h"

/* Far more than a socket holds: with Linux's default buffer, that is under 200. */
#define MAX_WAITING_REQUESTS 65536

static bool is_socket(int fd, int wanted)
{
    int type;
    return getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof type}) == 0 &&
           type == wanted;
}

static bool start(struct gateway *gateway, struct error *error)
{
    struct config *config = &gateway->config;
    struct gateway_event ready = {GATEWAY_READY};
    if (!config_load(config, GATEWAY_FD_CONFIG, error))
        return false;
    close(GATEWAY_FD_CONFIG);
    gateway->scope.config = config;
    if (policy_needs_tls(config) &&
        !tls_open(&gateway->tls, config->ca, config->ca_seed, ready.text, sizeof ready.text, error))
        return false;
    if (!gateway_confine(config, &ready.missing_layers, error))
        return false;
    gateway_report(&ready);
    return true;
}

/* Handles one request. The worker's socket must be readable. Sets *more to false once the worker
 * has closed its end. */
static bool handle_request(struct gateway *gateway, bool *more, struct error *error)
{
    struct gateway_request request;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
    /* CMSG_LEN leaves out the padding, so that the kernel can pass at most one descriptor. */
    struct msghdr message = {.msg_iov = &(struct iovec){&request, sizeof request},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = CMSG_LEN(sizeof(int))};
    ssize_t size = recvmsg(GATEWAY_FD_WORKER, &message, MSG_DONTWAIT | MSG_TRUNC);
    /* If the worker exits with answers unread, recvmsg() fails once with ECONNRESET, and only then
     * returns the worker's last requests. */
    *more = size > 0 || (size < 0 && (errno == EINTR || errno == ECONNRESET));
    if (size <= 0)
        return true;

    autoclose int fd = -1;
    const struct cmsghdr *header = CMSG_FIRSTHDR(&message);
    if (header && header->cmsg_type == SCM_RIGHTS && header->cmsg_len == CMSG_LEN(sizeof fd))
        memcpy(&fd, CMSG_DATA(header), sizeof fd);
    bool lost = fd < 0 && (message.msg_flags & MSG_CTRUNC);
    uint32_t kind = size == sizeof request ? request.kind : 0;

    if (kind == GATEWAY_CONNECT && (lost || is_socket(fd, SOCK_STREAM)))
        admit_connection(gateway, &request, take_fd(&fd));
    else if ((kind == GATEWAY_LOOKUP || kind == GATEWAY_DATAGRAM) && fd < 0)
        admit_report(gateway, &request);
    else
        return fail(error, "the worker sent the gateway a malformed request");
    return true;
}

/* Handles the requests that are waiting. The bound keeps a busy worker from delaying a flush. */
static bool handle_waiting_requests(struct gateway *gateway, bool *more, struct error *error)
{
    struct pollfd worker = {GATEWAY_FD_WORKER, POLLIN};
    for (size_t i = 0; i < MAX_WAITING_REQUESTS && *more && poll(&worker, 1, 0) > 0; i++) {
        if (!handle_request(gateway, more, error))
            return false;
    }
    return true;
}

/* The broker's socket must be readable. Sets *ending if the broker has shut it down. */
static bool handle_command(struct gateway *gateway, bool *ending, struct error *error)
{
    static char command[GATEWAY_MAX_COMMAND];
    ssize_t size = recv(GATEWAY_FD_BROKER, command, sizeof command, MSG_DONTWAIT);
    *ending = size <= 0;
    if (size <= 1)
        return true;
    if (!scope_change(&gateway->scope, &gateway->config, command, (size_t)size, error))
        return false;
    admit_review(gateway);
    return true;
}

static bool serve(struct gateway *gateway, struct error *error)
{
    struct pollfd polls[] = {{GATEWAY_FD_BROKER, POLLIN}, {GATEWAY_FD_WORKER, POLLIN}};
    for (bool more = true;;) {
        if (poll(polls, more ? 2 : 1, -1) < 0 && errno != EINTR)
            return fail_errno(error, "cannot wait for the worker");
        /* The broker comes first, because its command may close hosts. */
        if (!polls[0].revents) {
            if (more && polls[1].revents && !handle_request(gateway, &more, error))
                return false;
            continue;
        }

        /* Whatever the broker wants, it is owed the events so far. */
        bool ending;
        if (!handle_command(gateway, &ending, error))
            return false;
        if (ending)
            shutdown(GATEWAY_FD_WORKER, SHUT_RD);
        if (!handle_waiting_requests(gateway, &more, error))
            return false;
        if (ending)
            return true;
        gateway_report(&(struct gateway_event){GATEWAY_FLUSHED, .bytes_sent = gateway->bytes_sent});
    }
}

int main(void)
{
    if (!is_socket(GATEWAY_FD_BROKER, SOCK_SEQPACKET)) {
        log_line("mvbox-gateway is started by mvbox, and not by hand");
        return 2;
    }
    signal(SIGPIPE, SIG_IGN); /* the resolver writes to TCP without MSG_NOSIGNAL */

    struct gateway gateway = {.lock = PTHREAD_MUTEX_INITIALIZER};
    struct error error;
    bool served = start(&gateway, &error) && serve(&gateway, &error);
    admit_stop(&gateway);
    struct gateway_event last = {served ? GATEWAY_FINISHED : GATEWAY_FAILED};
    if (!served)
        snprintf(last.text, sizeof last.text, "%s", error.message);
    gateway_report(&last);
    /* Other threads may still be running, so no exit handler may free what they use. */
    _exit(served ? 0 : 1);
}
