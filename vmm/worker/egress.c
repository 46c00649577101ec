#include "worker/egress.h"

#include <string.h>
#include <sys/socket.h>

#include "proto/gateway.h"
#include "proto/worker.h"

static const enum outcome outcomes[] = {
    [GATEWAY_GRANTED] = OUTCOME_GRANTED,         [GATEWAY_CONNECTED] = OUTCOME_CONNECTED,
    [GATEWAY_DENIED] = OUTCOME_DENIED,           [GATEWAY_REFUSED] = OUTCOME_REFUSED,
    [GATEWAY_UNREACHABLE] = OUTCOME_UNREACHABLE,
};

/* The worker does not report a gateway that has exited: the broker watches it too. */
static void gateway_ready(void *owner, short events)
{
    struct egress *egress = owner;
    struct gateway_answer answer;
    (void)events;
    if (read(egress->gateway.fd, &answer, sizeof answer) != sizeof answer ||
        answer.outcome < GATEWAY_GRANTED || answer.outcome >= COUNT(outcomes)) {
        watch_close(&egress->gateway);
        return;
    }
    struct dialling *each = egress->dialling, *end = each + egress->count;
    while (each < end && each->operation != answer.connection)
        each++;
    if (each == end)
        return;

    const uint32_t outcome = outcomes[answer.outcome];
    link_send(egress->link, FRAME_OUTCOME, each->operation, &outcome, sizeof outcome);
    if (outcome == OUTCOME_GRANTED)
        return;
    if (outcome == OUTCOME_CONNECTED)
        link_attach_socket(egress->link, each->operation, STREAM_DOWN, take_fd(&each->fd));
    close_fd(&each->fd);
    *each = egress->dialling[--egress->count];
}

/* Sends a request. While the socket is full this reads answers, because the gateway may itself be
 * blocked on sending one. */
static void ask(struct egress *egress, struct gateway_request *request, int fd)
{
    while (watch_is_open(&egress->gateway) &&
           !packet_send(egress->gateway.fd, &(struct iovec){request, sizeof *request}, 1, &fd,
                        fd >= 0) &&
           errno == EAGAIN) {
        struct pollfd gateway = {egress->gateway.fd, POLLIN | POLLOUT, 0};
        if (poll(&gateway, 1, -1) > 0 && (gateway.revents & ~POLLOUT))
            gateway_ready(egress, gateway.revents);
    }
}

bool egress_forward(struct egress *egress, const struct frame *frame,
                    const struct frame_target *target, struct error *error)
{
    struct gateway_request request = {GATEWAY_CONNECT, frame->operation, target->port};
    _Static_assert(sizeof request.host == sizeof target->host, "a name is passed on whole");
    memcpy(request.host, target->host, sizeof request.host);
    if (frame->type != FRAME_CONNECT) {
        request.kind = frame->type == FRAME_LOOKUP ? GATEWAY_LOOKUP : GATEWAY_DATAGRAM;
        ask(egress, &request, -1);
        return true;
    }
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) < 0)
        return fail_errno(error, "cannot carry another connection");
    egress->dialling[egress->count++] = (struct dialling){frame->operation, ends[0]};
    ask(egress, &request, ends[1]);
    close(ends[1]);
    return true;
}

void egress_open(struct egress *egress, struct link *link, struct loop *loop)
{
    egress->link = link;
    watch_open(&egress->gateway, loop, WORKER_FD_GATEWAY, POLLIN, gateway_ready, egress);
}
