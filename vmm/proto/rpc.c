#include "proto/rpc.h"

#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>

#include "base/fiber.h"
#include "proto/broker.h"
#include "proto/worker.h"

#define READ_SIZE (64 * KIB)

struct sizes {
    uint64_t head, data;
};

/* The size of the first message, or 0 if not all of it has arrived. */
static size_t measure(const struct buffer *in, struct sizes *sizes)
{
    if (in->size < sizeof *sizes)
        return 0;
    memcpy(sizes, buffer_data(in), sizeof *sizes);
    return range_within(sizes->head, sizes->data, in->size - sizeof *sizes)
               ? sizeof *sizes + sizes->head + sizes->data
               : 0;
}

/* This is known as soon as the sizes have arrived. */
static bool is_too_large(const struct rpc_stream *stream)
{
    struct sizes sizes = {0};
    measure(&stream->in, &sizes);
    return stream->is_limited && !range_within(sizes.head, sizes.data, RPC_MAX_SIZE);
}

static void update(struct rpc_stream *stream)
{
    struct sizes sizes;
    bool is_full =
        stream->in.size > RPC_FULL && (measure(&stream->in, &sizes) || is_too_large(stream));
    stream->watch.events =
        (short)((stream->hung_up || is_full ? 0 : POLLIN) | (stream->out.size ? POLLOUT : 0));
}

void rpc_forget(struct rpc_stream *stream)
{
    json_release(stream->head);
    buffer_consume(&stream->in, stream->taken);
    if (stream->taken > 4 * RPC_FULL) {
        struct buffer rest = {0};
        buffer_append(&rest, buffer_data(&stream->in), stream->in.size);
        buffer_free(&stream->in);
        stream->in = rest;
    }
    stream->head = NULL;
    stream->taken = 0;
    update(stream);
}

void rpc_flush(struct rpc_stream *stream)
{
    struct buffer *out = &stream->out;
    /* One call goes on for as long as a fast peer reads, and would keep the loop waiting. */
    size_t piece = MIN(out->size, MIB);
    ssize_t size = piece ? send(stream->watch.fd, buffer_data(out), piece, MSG_NOSIGNAL) : 0;
    if (size >= 0 || errno != EAGAIN)
        buffer_consume(out, size >= 0 ? (size_t)size : out->size);
    if (out->size == 0 && out->capacity > 4 * RPC_FULL)
        buffer_free(out);
    update(stream);
}

static void ready(void *owner, short events)
{
    struct rpc_stream *stream = owner;
    rpc_forget(stream);
    if ((events & ~POLLOUT) && (stream->watch.events & POLLIN)) {
        ssize_t size = read(stream->watch.fd, buffer_reserve(&stream->in, READ_SIZE), READ_SIZE);
        stream->in.size += (size_t)MAX(size, 0);
        stream->hung_up = size == 0 || (size < 0 && errno != EAGAIN);
    }
    rpc_flush(stream);
}

void rpc_open(struct rpc_stream *stream, struct loop *loop, int fd)
{
    *stream = (struct rpc_stream){0};
    watch_open(&stream->watch, loop, fd, POLLIN, ready, stream);
}

void rpc_encode(struct buffer *out, json_t *head, const void *data, size_t size)
{
    json_auto_t *owned = must(head);
    struct sizes sizes = {.data = size};
    size_t start = out->size;
    buffer_append(out, &sizes, sizeof sizes);
    json_append(out, owned, 0);
    sizes.head = out->size - start - sizeof sizes;
    memcpy(buffer_data(out) + start, &sizes, sizeof sizes);
    buffer_append_paced(out, data, size);
}

void rpc_send(struct rpc_stream *stream, json_t *head, const void *data, size_t size)
{
    rpc_encode(&stream->out, head, data, size);
    update(stream);
}

static bool refuse(struct rpc_stream *stream, struct rpc_message *message)
{
    stream->hung_up = true;
    stream->taken = stream->in.size;
    stream->head = must(json_pack("{s:s, s:i, s:s}", "type", "refused", "problem", PROBLEM_INTERNAL,
                                  "message", "the sandbox's broker sent too large a message"));
    update(stream);
    *message = (struct rpc_message){stream->head, ""};
    return true;
}

bool rpc_next(struct rpc_stream *stream, struct rpc_message *message)
{
    struct sizes sizes;
    rpc_forget(stream);
    if (is_too_large(stream))
        return refuse(stream, message);
    stream->taken = measure(&stream->in, &sizes);
    update(stream);
    if (!stream->taken)
        return false;
    const char *head = buffer_data(&stream->in) + sizeof sizes;
    if (stream->is_limited && !json_has_few_values(head, sizes.head, RPC_MAX_VALUES))
        return refuse(stream, message);
    stream->head = json_parse(head, sizes.head, JSON_ALLOW_NUL, NULL);
    *message = (struct rpc_message){stream->head, head + sizes.head, sizes.data};
    return true;
}

void rpc_close(struct rpc_stream *stream)
{
    watch_close(&stream->watch);
    json_decref(stream->head);
    buffer_free(&stream->in);
    buffer_free(&stream->out);
    *stream = (struct rpc_stream){0};
}

bool control_send(int socket, json_t *message, int fd)
{
    json_auto_t *owned = must(message);
    autobuffer struct buffer text = {0};
    json_append(&text, owned, 0);
    return message_send(socket, &(struct message){0}, buffer_data(&text), text.size, &fd, fd >= 0);
}

json_t *control_receive(int socket, int *fd)
{
    struct packet packet;
    *fd = -1;
    if (!message_receive(socket, &packet, true))
        return NULL;
    if (packet.fd_count > 0) {
        *fd = take_fd(&packet.fds[0]);
        fcntl(*fd, F_SETFD, FD_CLOEXEC);
    }
    packet_close_fds(&packet);
    errno = EBADMSG;
    return json_loadb(packet.data, packet.size, 0, NULL);
}
