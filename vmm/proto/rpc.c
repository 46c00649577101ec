#include "proto/rpc.h"

#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>

#include "proto/worker.h"

#define READ_SIZE (64 * KIB)

struct sizes {
    uint64_t head, data;
};

/* The size of the first parcel; 0 unless it is whole. */
static size_t measure(const struct buffer *in, struct sizes *sizes)
{
    if (in->size < sizeof *sizes)
        return 0;
    memcpy(sizes, buffer_data(in), sizeof *sizes);
    return range_within(sizes->head, sizes->data, in->size - sizeof *sizes)
               ? sizeof *sizes + sizes->head + sizes->data
               : 0;
}

static void update(struct rpc_stream *conduit)
{
    struct sizes sizes;
    bool sated = conduit->in.size > RPC_FULL && measure(&conduit->in, &sizes);
    conduit->watch.events =
        (short)((conduit->hung_up || sated ? 0 : POLLIN) | (conduit->out.size ? POLLOUT : 0));
}

void rpc_forget(struct rpc_stream *conduit)
{
    json_decref(conduit->head);
    buffer_consume(&conduit->in, conduit->taken);
    if (conduit->taken > 4 * RPC_FULL) {
        struct buffer rest = {0};
        buffer_append(&rest, buffer_data(&conduit->in), conduit->in.size);
        buffer_free(&conduit->in);
        conduit->in = rest;
    }
    conduit->head = NULL;
    conduit->taken = 0;
    update(conduit);
}

void rpc_flush(struct rpc_stream *conduit)
{
    struct buffer *out = &conduit->out;
    ssize_t size =
        out->size ? send(conduit->watch.fd, buffer_data(out), out->size, MSG_NOSIGNAL) : 0;
    if (size >= 0 || errno != EAGAIN)
        buffer_consume(out, size >= 0 ? (size_t)size : out->size);
    if (out->size == 0 && out->capacity > 4 * RPC_FULL)
        buffer_free(out);
    update(conduit);
}

static void ready(void *owner, short events)
{
    struct rpc_stream *conduit = owner;
    rpc_forget(conduit);
    if ((events & ~POLLOUT) && (conduit->watch.events & POLLIN)) {
        ssize_t size = read(conduit->watch.fd, buffer_reserve(&conduit->in, READ_SIZE), READ_SIZE);
        conduit->in.size += (size_t)MAX(size, 0);
        conduit->hung_up = size == 0 || (size < 0 && errno != EAGAIN);
    }
    rpc_flush(conduit);
}

void rpc_open(struct rpc_stream *conduit, struct loop *loop, int fd)
{
    *conduit = (struct rpc_stream){0};
    watch_open(&conduit->watch, loop, fd, POLLIN, ready, conduit);
}

void rpc_send(struct rpc_stream *conduit, json_t *head, const void *data, size_t size)
{
    json_auto_t *owned = must(head);
    struct buffer *out = &conduit->out;
    struct sizes sizes = {.data = size};
    size_t start = out->size;
    buffer_append(out, &sizes, sizeof sizes);
    json_append(out, owned, 0);
    sizes.head = out->size - start - sizeof sizes;
    memcpy(buffer_data(out) + start, &sizes, sizeof sizes);
    buffer_append(out, data, size);
    update(conduit);
}

bool rpc_next(struct rpc_stream *conduit, struct rpc_message *parcel)
{
    struct sizes sizes;
    rpc_forget(conduit);
    conduit->taken = measure(&conduit->in, &sizes);
    update(conduit);
    if (!conduit->taken)
        return false;
    const char *head = buffer_data(&conduit->in) + sizeof sizes;
    conduit->head = json_loadb(head, sizes.head, JSON_ALLOW_NUL, NULL);
    *parcel = (struct rpc_message){conduit->head, head + sizes.head, sizes.data};
    return true;
}

void rpc_close(struct rpc_stream *conduit)
{
    watch_close(&conduit->watch);
    json_decref(conduit->head);
    buffer_free(&conduit->in);
    buffer_free(&conduit->out);
    *conduit = (struct rpc_stream){0};
}

bool control_send(int socket, json_t *notice, int fd)
{
    json_auto_t *owned = must(notice);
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
        *fd = packet.fds[0];
        fcntl(*fd, F_SETFD, FD_CLOEXEC);
    }
    errno = EBADMSG;
    return json_loadb(packet.data, packet.size, 0, NULL);
}
