#include "broker/relay.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

#define READ_SIZE (64 * KIB)

static void update(struct relay *relay)
{
    relay->source.events = relay->queue.size < relay->hold ? POLLIN : 0;
    relay->sink.events = relay->queue.size > 0 ? POLLOUT : 0;
    if (!relay_is_reading(relay) && relay->queue.size == 0)
        watch_close(&relay->sink);
}

static void write_out(struct relay *relay)
{
    struct buffer *queue = &relay->queue;
    struct pollfd sink = {relay->sink.fd, POLLOUT, 0};
    if (relay->allowance && relay->allowance->withheld)
        relay_withhold(relay);
    /* Asked anew each time, since stdout and stderr may be one pipe. */
    while (queue->size > 0 && (relay->piece == SIZE_MAX || poll(&sink, 1, 0) == 1)) {
        ssize_t size = write(sink.fd, buffer_data(queue), MIN(queue->size, relay->piece));
        if (size < 0 && errno == EAGAIN)
            break;
        if (size < 0) {
            relay->failure = errno == EPIPE || errno == ECONNRESET ? 0 : errno;
            watch_close(&relay->source);
            size = (ssize_t)queue->size;
        }
        buffer_consume(queue, (size_t)size);
    }
    update(relay);
}

static void sink_ready(void *owner, short events)
{
    (void)events;
    write_out(owner);
}

static size_t allow(struct allowance *allowance, size_t size)
{
    if (!allowance)
        return size;
    allowance->exceeded |= size > allowance->left;
    size = MIN(size, allowance->left);
    allowance->left -= size;
    return size;
}

static void source_ready(void *owner, short events)
{
    struct relay *relay = owner;
    (void)events;
    char *data = buffer_reserve(&relay->queue, READ_SIZE);
    ssize_t got = read(relay->source.fd, data, READ_SIZE);
    if (got < 0 && errno == EAGAIN)
        return;
    if (got <= 0) {
        relay_stop_reading(relay);
        return;
    }
    size_t size = allow(relay->allowance, (size_t)got);
    tap_show(relay->tap, data, size);
    if (relay->copy) {
        size_t copied = MIN(size, relay->copy_limit - relay->copy->size);
        buffer_append(relay->copy, data, copied);
        relay->copy_cut |= copied < size;
    }
    if (watch_is_open(&relay->sink)) {
        relay->queue.size += size;
        write_out(relay);
    }
}

/* O_NONBLOCK cannot be set on the caller's streams, which other processes share. But what
 * poll() calls writable takes PIPE_BUF bytes without waiting. */
static size_t safe_piece(int fd)
{
    struct stat status;
    bool never_waits = (fcntl(fd, F_GETFL) & O_NONBLOCK) ||
                       (fstat(fd, &status) == 0 &&
                        (S_ISREG(status.st_mode) || (S_ISCHR(status.st_mode) && !isatty(fd))));
    return never_waits ? SIZE_MAX : PIPE_BUF;
}

void relay_open(struct relay *relay, struct loop *loop, int source, int sink)
{
    *relay = (struct relay){.hold = 1};
    watch_open(&relay->source, loop, source, POLLIN, source_ready, relay);
    if (sink >= 0) {
        relay->piece = safe_piece(sink);
        watch_open(&relay->sink, loop, sink, 0, sink_ready, relay);
    }
}

void relay_hold(struct relay *relay, size_t hold)
{
    relay->hold = hold;
    update(relay);
}

void relay_withhold(struct relay *relay)
{
    if (relay->copy && !relay->copy_cut)
        relay->copy->size -= MIN(relay->copy->size, relay->queue.size);
    buffer_consume(&relay->queue, relay->queue.size);
    relay_stop_reading(relay);
}

void relay_stop_reading(struct relay *relay)
{
    watch_close(&relay->source);
    update(relay);
}

void relay_close(struct relay *relay)
{
    watch_close(&relay->source);
    watch_close(&relay->sink);
    buffer_free(&relay->queue);
}
