#include "monitor/vsock.h"

#include <linux/virtio_vsock.h>
#include <poll.h>

#include "proto/monitor.h"

#define HOST_CID 2
#define HEADER_SIZE sizeof(struct virtio_vsock_hdr)
#define MAX_PACKET (64 * KIB)
/* How much either side may have on its way to the other. Linux resets a connection whose
 * unread packets, counted with their overhead, outgrow its buffer; so the agent asks for
 * a buffer many times this size, and we do not use all of it. */
#define WINDOW (512 * KIB)
#define BATCH 32 /* receive buffers filled by one read */

#define broken(error, ...)                                                                         \
    fail_as(error, ERROR_GUEST, "the guest broke vsock's rules: " __VA_ARGS__)

static bool check_header(const struct vsock_state *state, const struct virtio_vsock_hdr *header,
                         size_t chain_size, struct error *error)
{
    if (header->src_cid != VIRTIO_GUEST_CID || header->dst_cid != HOST_CID ||
        header->dst_port != MONITOR_VSOCK_PORT || header->type != VIRTIO_VSOCK_TYPE_STREAM)
        return broken(error, "a packet is for an address other than the supervisor's");
    if (header->len > MAX_PACKET || header->len > chain_size - HEADER_SIZE)
        return broken(error, "a packet claims %u bytes of data", header->len);
    bool opens = header->op == VIRTIO_VSOCK_OP_REQUEST;
    if (!state->connected && !opens)
        return broken(error, "a packet came before the connection");
    if (state->connected && (opens || header->src_port != state->guest_port))
        return broken(error, "it opened a second connection");
    if (header->fwd_cnt - state->sent_taken > state->sent - state->sent_taken)
        return broken(error, "it gave credit for bytes that were never sent");
    return true;
}

/* Writes a packet's data to the stream. Clears *finished if the stream is full. */
static bool pass_on(struct vsock *vsock, const struct chain *chain, uint32_t size, bool *finished,
                    struct error *error)
{
    struct vsock_state *state = &vsock->state;
    if (state->passed > size)
        return broken(error, "it changed a packet that it had sent");
    if ((uint64_t)(state->received - state->received_credited) + size > WINDOW)
        return broken(error, "it sent more than its credit");

    struct iovec slice[CHAIN_MAX_SEGMENTS];
    unsigned count = chain_slice(chain, HEADER_SIZE + state->passed, size - state->passed, slice);
    ssize_t written = count ? writev(vsock->stream, slice, (int)count) : 0;
    if (written < 0 && errno != EAGAIN)
        return fail_errno(error, "cannot write to the supervisor");
    state->passed += (uint32_t)MAX(written, 0);
    *finished = state->passed == size;
    if (!*finished)
        return true;

    state->passed = 0;
    state->received += size;
    if (state->received - state->received_credited >= WINDOW / 2 && !state->owed)
        state->owed = VIRTIO_VSOCK_OP_CREDIT_UPDATE;
    return true;
}

static bool take_packet(struct vsock *vsock, const struct chain *chain, bool *finished,
                        struct error *error)
{
    struct vsock_state *state = &vsock->state;
    struct virtio_vsock_hdr header;
    if (chain->size < HEADER_SIZE)
        return broken(error, "a packet is shorter than its header");
    chain_read(chain, &header, HEADER_SIZE);
    if (!check_header(state, &header, chain->size, error))
        return false;
    state->sent_taken = header.fwd_cnt;
    state->guest_buffer = header.buf_alloc;

    *finished = true;
    switch (header.op) {
    case VIRTIO_VSOCK_OP_RW:
        return pass_on(vsock, chain, header.len, finished, error);
    case VIRTIO_VSOCK_OP_REQUEST:
        state->connected = true;
        state->guest_port = header.src_port;
        state->owed = VIRTIO_VSOCK_OP_RESPONSE;
        return true;
    case VIRTIO_VSOCK_OP_CREDIT_REQUEST:
        state->owed = state->owed ? state->owed : VIRTIO_VSOCK_OP_CREDIT_UPDATE;
        return true;
    case VIRTIO_VSOCK_OP_CREDIT_UPDATE:
        return true;
    case VIRTIO_VSOCK_OP_SHUTDOWN:
    case VIRTIO_VSOCK_OP_RST:
        return fail_as(error, ERROR_GUEST, "the guest closed its connection");
    default:
        return broken(error, "a packet has the operation %u", header.op);
    }
}

static bool from_guest(struct vsock *vsock, struct error *error)
{
    struct vsock_state *state = &vsock->state;
    struct virtqueue *queue = &state->virtio.queues[QUEUE_TX];
    unsigned pending;
    if (!virtqueue_pending(queue, vsock->memory, &pending, error))
        return false;

    for (unsigned i = 0; i < pending; i++) {
        struct chain chain;
        bool finished;
        if (!virtqueue_peek(queue, vsock->memory, 0, false, &chain, error) ||
            !take_packet(vsock, &chain, &finished, error))
            return false;
        if (!finished) {
            vsock->wanted |= POLLOUT;
            break;
        }
        virtqueue_use(queue, vsock->memory, chain.head, 0);
        state->unreported += chain.count;
    }
    /* The guest only has to free sent packets, and does so at any interrupt. So they get an
     * interrupt of their own only when the guest could otherwise run out of descriptors. */
    if (pending > 0 && state->unreported >= queue->size / 4)
        vsock->interrupt |= virtqueue_wants_interrupt(queue, vsock->memory);
    return true;
}

/* Completes the first pending receive buffer, whose `size` bytes of data are in place. */
static void deliver(struct vsock *vsock, const struct chain *chain, uint16_t op, uint32_t size)
{
    struct vsock_state *state = &vsock->state;
    const struct virtio_vsock_hdr header = {
        .src_cid = HOST_CID,
        .dst_cid = VIRTIO_GUEST_CID,
        .src_port = MONITOR_VSOCK_PORT,
        .dst_port = state->guest_port,
        .len = size,
        .type = VIRTIO_VSOCK_TYPE_STREAM,
        .op = op,
        .buf_alloc = WINDOW,
        .fwd_cnt = state->received,
    };
    chain_write(chain, &header, HEADER_SIZE);
    virtqueue_use(&state->virtio.queues[QUEUE_RX], vsock->memory, chain->head, HEADER_SIZE + size);
    state->received_credited = state->received;
    state->sent += size;
}

static bool peek_buffer(const struct vsock *vsock, unsigned nth, struct chain *chain,
                        struct error *error)
{
    const struct virtqueue *queue = &vsock->state.virtio.queues[QUEUE_RX];
    return virtqueue_peek(queue, vsock->memory, nth, true, chain, error) &&
           (chain->size > HEADER_SIZE || broken(error, "a receive buffer has no room for data"));
}

static uint32_t credit(const struct vsock_state *state)
{
    uint32_t window = MIN(state->guest_buffer, WINDOW), unread = state->sent - state->sent_taken;
    return state->connected && unread < window ? window - unread : 0;
}

/* Fills up to *pending receive buffers from the stream, and subtracts those that it used. */
static bool fill(struct vsock *vsock, unsigned *pending, struct error *error)
{
    struct chain chains[BATCH];
    uint32_t sizes[BATCH];
    struct iovec slices[BATCH * CHAIN_MAX_SEGMENTS];
    unsigned count = 0, slice_count = 0;
    for (uint32_t left = credit(&vsock->state); left > 0 && count < MIN(*pending, BATCH); count++) {
        if (!peek_buffer(vsock, count, &chains[count], error))
            return false;
        sizes[count] = (uint32_t)MIN(MIN(chains[count].size - HEADER_SIZE, MAX_PACKET), left);
        slice_count += chain_slice(&chains[count], HEADER_SIZE, sizes[count], slices + slice_count);
        left -= sizes[count];
    }
    if (count == 0)
        return true;

    ssize_t left = readv(vsock->stream, slices, (int)slice_count);
    if (left == 0)
        return fail(error, "the supervisor closed the stream");
    if (left < 0 && errno != EAGAIN)
        return fail_errno(error, "cannot read from the supervisor");
    for (unsigned i = 0; i < count && left > 0; i++, (*pending)--) {
        uint32_t size = MIN(sizes[i], (uint32_t)left);
        deliver(vsock, &chains[i], VIRTIO_VSOCK_OP_RW, size);
        left -= size;
    }
    return true;
}

static bool to_guest(struct vsock *vsock, bool readable, struct error *error)
{
    struct vsock_state *state = &vsock->state;
    const struct virtqueue *queue = &state->virtio.queues[QUEUE_RX];
    unsigned offered;
    if (!virtqueue_pending(queue, vsock->memory, &offered, error))
        return false;

    unsigned pending = offered;
    if (state->owed && pending > 0) {
        struct chain chain;
        if (!peek_buffer(vsock, 0, &chain, error))
            return false;
        deliver(vsock, &chain, (uint16_t)state->owed, 0);
        state->owed = 0;
        pending--;
    }
    /* All that the stream holds is delivered first, so that one interrupt is enough. */
    while (readable) {
        unsigned before = pending;
        if (!fill(vsock, &pending, error))
            return false;
        readable = before - pending == BATCH;
    }

    if (pending < offered)
        vsock->interrupt |= virtqueue_wants_interrupt(queue, vsock->memory);
    /* Without a buffer or credit, the stream is left alone until the guest's next kick. */
    if (pending > 0 && credit(state) > 0)
        vsock->wanted |= POLLIN;
    return true;
}

bool vsock_pump(struct vsock *vsock, bool readable, struct error *error)
{
    vsock->wanted = 0;
    if (!virtio_is_live(&vsock->state.virtio))
        return true;
    if (!from_guest(vsock, error) || !to_guest(vsock, readable, error))
        return false;
    if (vsock->interrupt)
        vsock->state.unreported = 0;
    return true;
}
