#include "worker/terminal.h"

#include <sys/queue.h>
#include <sys/socket.h>

#include "worker/escape_filter.h"

#define READ_SIZE (16 * KIB)

/* The link writes to a socket, and the relay reads that only while the broker's pipe has room. So
 * the channel's flow control holds. */
struct relay {
    struct watch source, sink;
    struct escape_filter filter;
    struct buffer queue;
    LIST_ENTRY(relay) list;
};

static LIST_HEAD(, relay) relays;

bool terminals_have_delivered(void)
{
    const struct relay *relay;
    LIST_FOREACH (relay, &relays, list)
        if (relay->queue.size > 0 || poll(&(struct pollfd){relay->source.fd, POLLIN, 0}, 1, 0) > 0)
            return false;
    return true;
}

/* False once the output has ended, or its reader has gone. */
static bool move_bytes(struct relay *relay)
{
    struct buffer *queue = &relay->queue;
    char data[READ_SIZE];
    if (queue->size == 0) {
        ssize_t got = read(relay->source.fd, data, sizeof data);
        if (got <= 0)
            return got < 0 && errno == EAGAIN;
        escape_filter_pass(&relay->filter, data, (size_t)got, queue);
    }
    ssize_t size = write(relay->sink.fd, buffer_data(queue), queue->size);
    buffer_consume(queue, (size_t)MAX(size, 0));
    return size >= 0 || errno == EAGAIN;
}

static void relay_ready(void *owner, short events)
{
    struct relay *relay = owner;
    (void)events;
    if (move_bytes(relay)) {
        relay->source.events = relay->queue.size ? 0 : POLLIN;
        relay->sink.events = relay->queue.size ? POLLOUT : 0;
        return;
    }
    watch_close(&relay->source);
    watch_close(&relay->sink);
    buffer_free(&relay->queue);
    LIST_REMOVE(relay, list);
    free(relay);
}

void terminal_attach(struct link *link, uint32_t operation, int output, int errors)
{
    /* A terminal has one output. The bytes of a second could land within a sequence of the first,
     * and turn that into another, so the channel for errors is refused. */
    link_attach_fd(link, operation, STREAM_STDERR, false, errors);
    link_reset(link, operation, STREAM_STDERR);

    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) < 0) {
        link->failed = !fail_errno(&link->error, "cannot carry a terminal's output");
        close(output);
        return;
    }
    struct relay *relay = must(calloc(1, sizeof *relay));
    LIST_INSERT_HEAD(&relays, relay, list);
    watch_open(&relay->source, link->watch.loop, ends[0], POLLIN, relay_ready, relay);
    watch_open(&relay->sink, link->watch.loop, output, 0, relay_ready, relay);
    link_attach_fd(link, operation, STREAM_STDOUT, false, ends[1]);
}
