#include "gateway/gateway.h"

#include <poll.h>
#include <sys/socket.h>

/* Sends one message, and waits for room if need be. Gives up if `fd` fails, or if the socket `quit`
 * is shut down during the wait. */
static void send_message(int fd, const void *message, size_t size, int quit)
{
    while (send(fd, message, size, MSG_DONTWAIT | MSG_NOSIGNAL) < 0 &&
           (errno == EAGAIN || errno == EINTR)) {
        struct pollfd polls[] = {{fd, POLLOUT}, {quit, POLLRDHUP}};
        if (poll(polls, COUNT(polls), -1) > 0 && polls[1].revents)
            return;
    }
}

void gateway_report(const struct gateway_event *event)
{
    send_message(GATEWAY_FD_BROKER, event, sizeof *event, -1);
}

void gateway_answer(uint32_t connection, enum gateway_outcome outcome)
{
    struct gateway_answer answer = {connection, outcome};
    send_message(GATEWAY_FD_WORKER, &answer, sizeof answer, GATEWAY_FD_BROKER);
}
