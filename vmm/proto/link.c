#include "proto/link.h"

#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/uio.h>

/* Only a peer that keeps asking for answers and never reads them gets this far. */
#define OUT_LIMIT (2 * MIB)
#define READ_SIZE (512 * KIB)
#define MAX_WIDE_CHANNELS 2
#define MAX_BATCH 16

#define broken(link, ...)                                                                          \
    fail_as(&(link)->error, ERROR_GUEST, "the guest broke the protocol: " __VA_ARGS__)

struct channel {
    struct channel *next;
    struct link *link;
    uint32_t operation;
    unsigned stream;
    bool sends, is_socket, is_orphan;
    struct watch watch;              /* the local end is this, */
    const struct endpoint *endpoint; /* or this */
    void *owner;

    size_t credit; /* what the sender may still send; both ends keep count */
    /* Of a sender: */
    uint64_t total;
    bool is_draining;
    void (*sent)(void *owner, uint32_t operation);
    /* Of a receiver: */
    struct buffer pending; /* received, and not yet taken by the local end */
    ssize_t taken;         /* by the local end, and not yet given back as credit */
    bool ended, was_reset, is_wide;
};

/* Data of frames in a row, which still lies in link->in. A socket gets it in one write, since each
 * write wakes the reader. */
struct batch {
    struct channel *channel;
    struct iovec pieces[MAX_BATCH];
    int count;
};

static void queue(struct link *link, enum frame_type type, uint32_t operation, unsigned stream,
                  const void *payload, size_t size)
{
    frame_encode(buffer_reserve(&link->out, sizeof(struct frame)), type, operation, stream, size);
    link->out.size += sizeof(struct frame);
    buffer_append(&link->out, payload, size);
}

void link_send(struct link *link, enum frame_type type, uint32_t operation, const void *payload,
               size_t size)
{
    queue(link, type, operation, 0, payload, size);
}

static struct channel *find(const struct link *link, uint32_t operation, unsigned stream)
{
    struct channel *channel = link->channels;
    while (channel && (channel->operation != operation || channel->stream != stream))
        channel = channel->next;
    return channel;
}

bool link_has_channel(const struct link *link, uint32_t operation, unsigned stream)
{
    return find(link, operation, stream);
}

static void destroy(struct link *link, struct channel *channel)
{
    struct channel **place = &link->channels;
    while (*place != channel)
        place = &(*place)->next;
    *place = channel->next;
    link->channel_count--;
    link->wide_count -= channel->is_wide;
    if (channel->is_socket && watch_is_open(&channel->watch))
        shutdown(channel->watch.fd, SHUT_WR);
    watch_close(&channel->watch);
    if (channel->endpoint)
        channel->endpoint->closed(channel->owner);
    buffer_free(&channel->pending);
    free(channel);
}

static void finish_sending(struct channel *channel)
{
    queue(channel->link, FRAME_END, channel->operation, channel->stream, NULL, 0);
    destroy(channel->link, channel);
}

static bool may_send(const struct channel *channel)
{
    return channel->sends && channel->credit > 0 && !channel->link->is_paused &&
           channel->link->out.size < LINK_OUT_PAUSE;
}

/* Whether its local end is to be read now, without waiting for poll(). */
static bool is_due(const struct channel *channel)
{
    return (channel->endpoint || channel->is_draining) && may_send(channel);
}

/* Reads from the local end straight into a frame. False once the channel is gone. */
static bool send_some(struct channel *channel)
{
    struct buffer *out = &channel->link->out;
    size_t most = MIN(channel->credit, FRAME_MAX_PAYLOAD);
    char *frame = buffer_reserve(out, sizeof(struct frame) + most);
    char *data = frame + sizeof(struct frame);
    ssize_t size = channel->endpoint ? (ssize_t)channel->endpoint->read(channel->owner, data, most)
                                     : read(channel->watch.fd, data, most);
    if (size < 0 && errno == EAGAIN && !channel->is_draining)
        return true;
    if (size <= 0) {
        finish_sending(channel);
        return false;
    }
    frame_encode(frame, FRAME_DATA, channel->operation, channel->stream, (size_t)size);
    out->size += sizeof(struct frame) + (size_t)size;
    channel->credit -= (size_t)size;
    channel->total += (size_t)size;
    if (channel->sent)
        channel->sent(channel->owner, channel->operation);
    return true;
}

static void reset(struct channel *channel)
{
    if (!channel->was_reset && !channel->ended)
        queue(channel->link, FRAME_RESET, channel->operation, channel->stream, NULL, 0);
    channel->was_reset = true;
    watch_close(&channel->watch);
    buffer_free(&channel->pending);
}

static void give_credit(struct channel *channel)
{
    struct link *link = channel->link;
    uint32_t credit = (uint32_t)channel->taken;
    if (!channel->is_wide && link->wide_count < MAX_WIDE_CHANNELS) {
        channel->is_wide = true;
        link->wide_count++;
        credit += LINK_WIDE_WINDOW - LINK_WINDOW;
    }
    queue(link, FRAME_CREDIT, channel->operation, channel->stream, &credit, sizeof credit);
    channel->credit += credit;
    channel->taken = 0;
}

/* Offers bytes to the local end, and returns how many it has taken. An endpoint gets one piece. */
static size_t deliver(struct channel *channel, const struct iovec *pieces, int count)
{
    const struct endpoint *endpoint = channel->endpoint;
    ssize_t taken = endpoint ? (ssize_t)pieces->iov_len : writev(channel->watch.fd, pieces, count);
    if (taken < 0 && errno == EAGAIN)
        return 0;
    if (taken < 0 ||
        (endpoint && !endpoint->write(channel->owner, pieces->iov_base, pieces->iov_len))) {
        reset(channel);
        return 0;
    }

    channel->taken += taken;
    size_t window = channel->is_wide ? LINK_WIDE_WINDOW : LINK_WINDOW;
    if (channel->taken >= (ssize_t)window / 2 && !channel->ended)
        give_credit(channel);
    return (size_t)taken;
}

/* What the local end does not take has to wait in its channel. */
static void deliver_batch(struct batch *batch)
{
    struct channel *channel = batch->channel;
    if (batch->count == 0)
        return;
    size_t taken = channel->pending.size ? 0 : deliver(channel, batch->pieces, batch->count);
    for (int i = 0; i < batch->count && !channel->was_reset; i++) {
        const struct iovec *piece = &batch->pieces[i];
        size_t skipped = MIN(taken, piece->iov_len);
        buffer_append(&channel->pending, (char *)piece->iov_base + skipped,
                      piece->iov_len - skipped);
        taken -= skipped;
    }
    batch->count = 0;
}

static void channel_ready(void *owner, short events)
{
    struct channel *channel = owner;
    struct buffer *pending = &channel->pending;
    if (channel->sends) {
        /* Each write to the peer costs more than its bytes do, so this queues all that is ready. */
        for (size_t credit = channel->credit; may_send(channel) && send_some(channel) &&
                                              credit - channel->credit == FRAME_MAX_PAYLOAD;)
            credit = channel->credit;
        return;
    }
    /* An idle receiver is woken only when its reader has gone. */
    if (events & (POLLERR | POLLHUP))
        reset(channel);
    if (pending->size > 0)
        buffer_consume(pending,
                       deliver(channel, &(struct iovec){buffer_data(pending), pending->size}, 1));
    if (channel->ended && pending->size == 0)
        destroy(channel->link, channel);
}

static bool receive_data(struct link *link, const struct frame *frame, const char *payload,
                         struct batch *batch)
{
    struct channel *channel = find(link, frame->operation, frame->stream);
    if (!channel || channel->sends || channel->ended)
        return broken(link, "it sent on channel %u.%u, which is not open", frame->operation,
                      frame->stream);
    if (frame->type == FRAME_END) {
        channel->ended = true;
        if (channel->pending.size == 0)
            destroy(link, channel);
        return true;
    }
    if (frame->size == 0 || frame->size > channel->credit)
        return broken(link, "it sent %u bytes on a credit of %zu", frame->size, channel->credit);
    channel->credit -= frame->size;
    /* The peer may not yet have opened its channel when the first FRAME_RESET arrived. */
    if (channel->was_reset && channel->is_socket)
        queue(link, FRAME_RESET, channel->operation, channel->stream, NULL, 0);
    if (channel->was_reset)
        return true;
    if (batch->channel != channel)
        deliver_batch(batch);
    batch->channel = channel;
    batch->pieces[batch->count++] = (struct iovec){(char *)payload, frame->size};
    if (!channel->is_socket || batch->count == MAX_BATCH)
        deliver_batch(batch);
    return true;
}

static bool receive_feedback(struct link *link, const struct frame *frame, const char *payload)
{
    struct channel *channel = find(link, frame->operation, frame->stream);
    if (!channel)
        return true; /* the peer sent it before it saw our FRAME_END */
    if (!channel->sends)
        return broken(link, "it answered on a channel of its own");
    if (frame->type == FRAME_RESET) {
        finish_sending(channel);
        return true;
    }
    uint32_t credit;
    if (!frame_unpack(frame, payload, &credit, sizeof credit) ||
        credit > LINK_WIDE_WINDOW - channel->credit)
        return broken(link, "it gave credit for bytes that were never sent");
    channel->credit += credit;
    return true;
}

static bool dispatch(struct link *link, const struct frame *frame, const char *payload,
                     struct batch *batch)
{
    if (frame->type != FRAME_DATA)
        deliver_batch(batch);
    switch (frame->type) {
    case FRAME_DATA:
    case FRAME_END:
        return receive_data(link, frame, payload, batch);
    case FRAME_CREDIT:
    case FRAME_RESET:
        return receive_feedback(link, frame, payload);
    default:
        return link->handle(link->owner, frame, payload, &link->error);
    }
}

static bool hang_up(struct link *link)
{
    link->hung_up = true;
    return fail(&link->error, "the connection was lost");
}

static bool take_frames(struct link *link, struct batch *batch)
{
    for (;;) {
        struct frame frame;
        enum frame_status status = frame_decode(buffer_data(&link->in), link->in.size, &frame);
        if (status == FRAME_OVERSIZED)
            return broken(link, "it sent a frame of %u bytes", frame.size);
        if (status == FRAME_PARTIAL)
            return true;
        if (!dispatch(link, &frame, buffer_data(&link->in) + sizeof frame, batch) || link->failed)
            return false;
        buffer_consume(&link->in, sizeof frame + frame.size);
        if (link->out.size > OUT_LIMIT)
            return broken(link, "it does not read what it is sent");
    }
}

static bool receive(struct link *link)
{
    ssize_t size = read(link->watch.fd, buffer_reserve(&link->in, READ_SIZE), READ_SIZE);
    if (size < 0 && errno == EAGAIN)
        return true;
    if (size <= 0)
        return hang_up(link);
    link->in.size += (size_t)size;

    struct batch batch = {0};
    bool healthy = take_frames(link, &batch);
    deliver_batch(&batch);
    return healthy;
}

static void link_ready(void *owner, short events)
{
    struct link *link = owner;
    if ((events & ~POLLOUT) && !link->failed)
        link->failed = !receive(link);
}

static size_t count_sendable(const struct link *link)
{
    return MIN(link->out.size, link->sendable);
}

void link_flush(struct link *link)
{
    for (struct channel *channel = link->channels, *next; channel; channel = next) {
        next = channel->next;
        while (is_due(channel) && send_some(channel))
            continue;
    }
    if (count_sendable(link) > 0 && !link->failed) {
        ssize_t size = write(link->watch.fd, buffer_data(&link->out), count_sendable(link));
        /* A failed write is dropped. The peer may have left frames to read, and read() finds the
         * end. */
        if (size > 0 || errno != EAGAIN)
            buffer_consume(&link->out, size > 0 ? (size_t)size : link->out.size);
        if (size > 0 && link->sendable != SIZE_MAX)
            link->sendable -= (size_t)size;
    }

    bool has_more = count_sendable(link) > 0;
    for (struct channel *channel = link->channels; channel; channel = channel->next) {
        has_more |= is_due(channel);
        if (channel->sends)
            channel->watch.events = may_send(channel) ? POLLIN : 0;
        else
            channel->watch.events = channel->pending.size ? POLLOUT : POLLERR;
    }
    link->watch.events = (short)(link->failed ? 0 : POLLIN | (has_more ? POLLOUT : 0));
}

static struct channel *add(struct link *link, uint32_t operation, unsigned stream, bool sends)
{
    struct channel *channel = must(malloc(sizeof *channel));
    *channel =
        (struct channel){link->channels, link, operation, stream, sends, .credit = LINK_WINDOW};
    link->channels = channel;
    link->channel_count++;
    return channel;
}

void link_attach_fd(struct link *link, uint32_t operation, unsigned stream, bool sends, int fd)
{
    struct channel *channel = add(link, operation, stream, sends);
    watch_open(&channel->watch, link->watch.loop, fd, 0, channel_ready, channel);
}

void link_attach_socket(struct link *link, uint32_t operation, unsigned sending, int fd)
{
    int copy = dup(fd);
    link_attach_fd(link, operation, sending == STREAM_UP ? STREAM_DOWN : STREAM_UP, false, copy);
    struct channel *receiver = link->channels;
    receiver->is_socket = true;
    link_attach_fd(link, operation, sending, true, fd);
    if (copy < 0) {
        finish_sending(link->channels);
        reset(receiver);
    }
}

void link_attach(struct link *link, uint32_t operation, unsigned stream,
                 const struct endpoint *endpoint, void *owner)
{
    struct channel *channel = add(link, operation, stream, endpoint->read != NULL);
    channel->endpoint = endpoint;
    channel->owner = owner;
}

int link_detach(struct link *link, uint32_t operation, unsigned stream)
{
    struct channel *channel = find(link, operation, stream);
    if (!channel)
        return -1;
    int fd = watch_release(&channel->watch);
    destroy(link, channel);
    return fd;
}

void link_read_ahead(struct link *link, uint32_t operation, unsigned stream)
{
    struct channel *channel = find(link, operation, stream);
    for (size_t credit = 0; channel && may_send(channel) && credit != channel->credit;) {
        credit = channel->credit;
        if (!send_some(channel))
            return;
    }
}

void link_follow(struct link *link, uint32_t operation, unsigned stream,
                 void (*sent)(void *owner, uint32_t operation), void *owner)
{
    struct channel *channel = find(link, operation, stream);
    if (channel) {
        channel->sent = sent;
        channel->owner = owner;
    }
}

uint64_t link_position(const struct link *link, uint32_t operation, unsigned stream)
{
    const struct channel *channel = find(link, operation, stream);
    int waiting;
    return channel && !channel->is_draining && ioctl(channel->watch.fd, FIONREAD, &waiting) == 0
               ? channel->total + (uint64_t)waiting
               : UINT64_MAX;
}

void link_drain(struct link *link, uint32_t operation, unsigned stream)
{
    struct channel *channel = find(link, operation, stream);
    if (channel)
        channel->is_draining = true;
}

void link_reset(struct link *link, uint32_t operation, unsigned stream)
{
    struct channel *channel = find(link, operation, stream);
    if (channel && channel->ended)
        destroy(link, channel);
    else if (channel)
        reset(channel);
}

void link_mute(struct link *link)
{
    link->is_paused = true;
    link->sendable = link->out.size;
}

void link_continue(struct link *link)
{
    link->is_paused = false;
    link->sendable = SIZE_MAX;
    for (struct channel *channel = link->channels, *next; channel; channel = next) {
        next = channel->next;
        if (!channel->is_orphan)
            continue;
        /* An orderly end would pass for the end of the data. */
        setsockopt(channel->watch.fd, SOL_SOCKET, SO_LINGER, &(struct linger){1},
                   sizeof(struct linger));
        channel->is_socket = false;
        destroy(link, channel);
    }
}

bool link_has_delivered(const struct link *link)
{
    const struct channel *channel = link->channels;
    while (channel && (channel->is_socket || channel->pending.size == 0))
        channel = channel->next;
    return !channel;
}

void link_orphan(struct link *link)
{
    for (struct channel *channel = link->channels; channel; channel = channel->next)
        channel->is_orphan = true;
}

bool link_adopt(struct link *link, uint32_t operation, unsigned stream)
{
    struct channel *channel = find(link, operation, stream);
    if (!channel)
        return false;
    link->wide_count -= channel->is_wide;
    channel->is_orphan = channel->is_wide = false;
    channel->credit = LINK_WINDOW;
    channel->taken = -(ssize_t)channel->pending.size; /* the new peer is owed nothing for these */
    channel->ended = false;                           /* and sends its own FRAME_END */
    if (channel->was_reset)
        queue(link, FRAME_RESET, operation, stream, NULL, 0);
    return true;
}

void link_open(struct link *link, struct loop *loop, int fd,
               bool (*handle)(void *, const struct frame *, const char *, struct error *),
               void *owner)
{
    *link = (struct link){.handle = handle, .owner = owner, .sendable = SIZE_MAX};
    watch_open(&link->watch, loop, fd, POLLIN, link_ready, link);
}

void link_wind_down(struct link *link)
{
    for (struct channel *channel = link->channels, *next; channel; channel = next) {
        next = channel->next;
        channel->ended = true;
        if (channel->pending.size == 0)
            destroy(link, channel);
    }
}

void link_close(struct link *link)
{
    while (link->channels)
        destroy(link, link->channels);
    watch_close(&link->watch);
    buffer_free(&link->in);
    buffer_free(&link->out);
}
