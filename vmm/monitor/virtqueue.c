#include "monitor/virtqueue.h"

#include <linux/virtio_ring.h>
#include <string.h>

#define broken(error, ...)                                                                         \
    fail_as(error, ERROR_GUEST, "the guest broke virtio's rules: " __VA_ARGS__)

/* These are NULL unless the ring lies in RAM. virtqueue_pending() checks that, and comes
 * before every other use. */
static struct vring_desc *descriptors(const struct virtqueue *queue, const struct memory *memory)
{
    return memory_span(memory, queue->descriptors, sizeof(struct vring_desc) * queue->size);
}

static struct vring_avail *available(const struct virtqueue *queue, const struct memory *memory)
{
    return memory_span(memory, queue->available,
                       sizeof(struct vring_avail) + sizeof(uint16_t) * queue->size);
}

static struct vring_used *used(const struct virtqueue *queue, const struct memory *memory)
{
    return memory_span(memory, queue->used,
                       sizeof(struct vring_used) + sizeof(struct vring_used_elem) * queue->size);
}

static bool check_layout(const struct virtqueue *queue, const struct memory *memory,
                         struct error *error)
{
    if (queue->size == 0 || queue->size > VIRTQUEUE_MAX_SIZE || !powerof2(queue->size))
        return broken(error, "a queue has the size %u", queue->size);
    if (queue->descriptors % VRING_DESC_ALIGN_SIZE || queue->available % VRING_AVAIL_ALIGN_SIZE ||
        queue->used % VRING_USED_ALIGN_SIZE)
        return broken(error, "a ring is misaligned");
    if (!descriptors(queue, memory) || !available(queue, memory) || !used(queue, memory))
        return broken(error, "a ring lies outside RAM");
    return true;
}

bool virtqueue_pending(const struct virtqueue *queue, const struct memory *memory, unsigned *count,
                       struct error *error)
{
    *count = 0;
    if (!queue->ready)
        return true;
    if (!check_layout(queue, memory, error))
        return false;
    /* Acquire: the chains were written before the index that offers them. */
    uint16_t index = __atomic_load_n(&available(queue, memory)->idx, __ATOMIC_ACQUIRE);
    *count = (uint16_t)(index - queue->next);
    if (*count > queue->size)
        return broken(error, "a ring's index is %u ahead, in a queue of %u", *count, queue->size);
    return true;
}

bool virtqueue_peek(const struct virtqueue *queue, const struct memory *memory, unsigned nth,
                    bool writable, struct chain *chain, struct error *error)
{
    const volatile struct vring_desc *table = descriptors(queue, memory);
    const volatile uint16_t *ring = available(queue, memory)->ring;
    uint16_t index = ring[(queue->next + nth) % queue->size];
    chain->head = index;
    chain->count = 0;
    chain->size = 0;

    for (;;) {
        if (index >= queue->size)
            return broken(error, "descriptor %u is outside its table", index);
        if (chain->count == CHAIN_MAX_SEGMENTS)
            return broken(error, "a chain of descriptors loops, or is too long");
        const struct vring_desc descriptor = table[index];
        if (descriptor.flags & VRING_DESC_F_INDIRECT)
            return broken(error, "a descriptor is indirect, which was not offered");
        if (!!(descriptor.flags & VRING_DESC_F_WRITE) != writable)
            return broken(error, "a buffer has the wrong direction");
        void *data = memory_span(memory, descriptor.addr, descriptor.len);
        if (!data)
            return broken(error, "a buffer lies outside RAM");

        chain->segments[chain->count++] = (struct iovec){data, descriptor.len};
        chain->size += descriptor.len;
        if (!(descriptor.flags & VRING_DESC_F_NEXT))
            return true;
        index = descriptor.next;
    }
}

void virtqueue_use(struct virtqueue *queue, const struct memory *memory, uint16_t head,
                   uint32_t written)
{
    struct vring_used *ring = used(queue, memory);
    ring->ring[queue->next++ % queue->size] = (struct vring_used_elem){head, written};
    /* Release: the guest must see the data and the element before the index, and may reuse the
     * buffer as soon as it sees that. */
    __atomic_store_n(&ring->idx, queue->next, __ATOMIC_RELEASE);
}

bool virtqueue_wants_interrupt(const struct virtqueue *queue, const struct memory *memory)
{
    /* The guest clears the flag and then reads the index; we wrote the index and now read
     * the flag. Without a full barrier on both sides, each could miss the other. */
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
    uint16_t flags = __atomic_load_n(&available(queue, memory)->flags, __ATOMIC_RELAXED);
    return !(flags & VRING_AVAIL_F_NO_INTERRUPT);
}

unsigned chain_slice(const struct chain *chain, size_t offset, size_t size, struct iovec *slice)
{
    unsigned count = 0;
    for (unsigned i = 0; i < chain->count && size > 0; i++) {
        const struct iovec *segment = &chain->segments[i];
        size_t skipped = MIN(offset, segment->iov_len);
        size_t length = MIN(size, segment->iov_len - skipped);
        if (length > 0)
            slice[count++] = (struct iovec){(char *)segment->iov_base + skipped, length};
        offset -= skipped;
        size -= length;
    }
    return count;
}

void chain_read(const struct chain *chain, void *data, size_t size)
{
    struct iovec slice[CHAIN_MAX_SEGMENTS];
    unsigned count = chain_slice(chain, 0, size, slice);
    for (unsigned i = 0; i < count; i++)
        data = mempcpy(data, slice[i].iov_base, slice[i].iov_len);
    /* The compiler must not read the guest's bytes again in place of the copy. */
    __asm__ volatile("" ::: "memory");
}

void chain_write(const struct chain *chain, const void *data, size_t size)
{
    struct iovec slice[CHAIN_MAX_SEGMENTS];
    unsigned count = chain_slice(chain, 0, size, slice);
    for (unsigned i = 0; i < count; i++) {
        memcpy(slice[i].iov_base, data, slice[i].iov_len);
        data = (const char *)data + slice[i].iov_len;
    }
}
