#include "worker/relay.h"

#include <sys/queue.h>
#include <sys/socket.h>

#define READ_SIZE (64 * KIB)

/* The link writes to a socket, which the relay reads only when the pipe has taken all before. */
struct relay {
    struct watch source, sink;
    relay_decoder *decode;
    void *state;
    struct buffer queue;
    LIST_ENTRY(relay) list;
};

static LIST_HEAD(, relay) relays;

bool relays_have_delivered(void)
{
    const struct relay *relay;
    LIST_FOREACH(relay, &relays, list)
    if (relay->queue.size > 0 || poll(&(struct pollfd){relay->source.fd, POLLIN, 0}, 1, 0) > 0)
        return false;
    return true;
}

static void read_source(struct relay *relay)
{
    static char data[READ_SIZE];
    ssize_t size = read(relay->source.fd, data, sizeof data);
    if (size < 0 && errno == EAGAIN)
        return;
    if (!relay->decode(relay->state, data, (size_t)MAX(size, 0), &relay->queue) || size <= 0)
        watch_close(&relay->source);
}

/* An idle sink is ready only when its reader has gone. */
static void relay_ready(void *owner, short events)
{
    struct relay *relay = owner;
    struct buffer *queue = &relay->queue;
    if (queue->size == 0)
        read_source(relay);
    ssize_t size = write(relay->sink.fd, buffer_data(queue), queue->size);
    bool is_broken = (size < 0 && errno != EAGAIN) || (events & (POLLERR | POLLIN)) == POLLERR;
    buffer_consume(queue, (size_t)MAX(size, 0));
    relay->source.events = queue->size ? 0 : POLLIN;
    relay->sink.events = queue->size ? POLLOUT : POLLERR;
    if (!is_broken && (queue->size || watch_is_open(&relay->source)))
        return;
    watch_close(&relay->source);
    watch_close(&relay->sink);
    buffer_free(queue);
    LIST_REMOVE(relay, list);
    free(relay->state);
    free(relay);
}

void relay_attach(struct link *link, uint32_t operation, unsigned stream, int pipe,
                  relay_decoder *decode, void *state)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) < 0) {
        link->failed = !fail_errno(&link->error, "cannot carry another stream");
        close(pipe);
        free(state);
        return;
    }
    struct relay *relay = must(malloc(sizeof *relay));
    *relay = (struct relay){.decode = decode, .state = state};
    LIST_INSERT_HEAD(&relays, relay, list);
    watch_open(&relay->source, link->watch.loop, ends[0], POLLIN, relay_ready, relay);
    watch_open(&relay->sink, link->watch.loop, pipe, POLLERR, relay_ready, relay);
    link_attach_fd(link, operation, stream, false, ends[1]);
}
