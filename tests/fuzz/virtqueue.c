/* A queue with any layout, in RAM with any contents.
 * Covers: vmm/monitor/virtqueue.c */
#include <linux/virtio_ring.h>

#include "monitor/virtqueue.h"
#include "tests/fuzz/support/fuzz.h"
#include "tests/unit/support/pattern.h"

#define RAM_SIZE PAGE

/* The input is this, and then RAM. */
struct setup {
    struct virtqueue queue;
    uint16_t offset, size; /* of a slice to take from each chain */
    uint8_t writable, lookahead;
};

static void check_chain(const struct chain *chain, const struct virtqueue *queue,
                        const uint8_t *ram)
{
    require(chain->head < queue->size && chain->count >= 1 && chain->count <= CHAIN_MAX_SEGMENTS);
    size_t size = 0;
    for (unsigned i = 0; i < chain->count; i++) {
        const struct iovec *segment = &chain->segments[i];
        require(range_within((uintptr_t)segment->iov_base - (uintptr_t)ram, segment->iov_len,
                             RAM_SIZE));
        size += segment->iov_len;
    }
    require(size == chain->size);
}

/* A slice holds the same bytes as that part of a copy of the whole chain. */
static void check_slice(const struct chain *chain, const struct setup *setup)
{
    autofree char *whole = must(malloc(chain->size + 1));
    autofree struct iovec *slice = must(calloc(chain->count, sizeof *slice));
    chain_read(chain, whole, chain->size);
    size_t at = MIN(setup->offset, chain->size), end = MIN(at + setup->size, chain->size);
    unsigned count = chain_slice(chain, at, end - at, slice);
    for (unsigned i = 0; i < count; at += slice[i++].iov_len)
        require(slice[i].iov_len > 0 && !memcmp(whole + at, slice[i].iov_base, slice[i].iov_len));
    require(at == end);
}

/* Using a chain changes its element and the index, and no other byte of RAM. */
static void check_use(struct virtqueue *queue, const struct memory *memory, uint16_t head,
                      uint32_t written)
{
    _Alignas(16) uint8_t expected[RAM_SIZE];
    memcpy(expected, memory->ram, RAM_SIZE);
    struct vring_used *used = (struct vring_used *)(expected + queue->used);
    used->ring[queue->next % queue->size] = (struct vring_used_elem){head, written};
    used->idx = queue->next + 1;
    virtqueue_use(queue, memory, head, written);
    require(memcmp(expected, memory->ram, RAM_SIZE) == 0);
    require(virtqueue_wants_interrupt(queue, memory) == !(memory->ram[queue->available] & 1));
}

static bool serve(struct setup *setup, const struct memory *memory, struct error *error)
{
    struct virtqueue *queue = &setup->queue;
    unsigned pending;
    if (!virtqueue_pending(queue, memory, &pending, error))
        return false;
    require(pending <= VIRTQUEUE_MAX_SIZE && (queue->ready || pending == 0));
    for (; pending > 0; pending--) {
        struct chain chain;
        if (!virtqueue_peek(queue, memory, setup->lookahead % pending, setup->writable, &chain,
                            error))
            return false;
        check_chain(&chain, queue, memory->ram);
        check_slice(&chain, setup);
        uint32_t written = setup->writable ? (uint32_t)MIN(chain.size, setup->size) : 0;
        chain_write(&chain, pattern_at(0), written);
        check_use(queue, memory, chain.head, written);
    }
    return true;
}

void fuzz_one(struct input input)
{
    struct setup setup;
    struct error error;
    autofree uint8_t *ram = must(malloc(RAM_SIZE));
    input_copy(&input, &setup, sizeof setup);
    input_copy(&input, ram, RAM_SIZE);
    require(serve(&setup, &(struct memory){ram, RAM_SIZE}, &error) || error.code == ERROR_GUEST);
}

/* Fills the table with chains of `length` descriptors, and offers them as the index wraps. */
static void save_seed(uint16_t size, uint16_t length, bool writable)
{
    _Alignas(16) uint8_t ram[RAM_SIZE] = {0};
    uint64_t available_at = size * sizeof(struct vring_desc);
    uint64_t used_at = align_up(available_at + 4 + 2 * size, 4);
    const struct setup setup = {{0, available_at, used_at, size, 1, UINT16_MAX}, 5, 40, writable};
    struct vring_desc *table = (struct vring_desc *)ram;
    struct vring_avail *available = (struct vring_avail *)(ram + available_at);
    available->idx = setup.queue.next;
    for (uint16_t i = 0; i < size; i++) {
        bool last = i % length == length - 1;
        uint16_t flags = (writable ? VRING_DESC_F_WRITE : 0) | (last ? 0 : VRING_DESC_F_NEXT);
        table[i] = (struct vring_desc){RAM_SIZE - 32 - i, 32, flags, i + 1};
        if (last)
            available->ring[available->idx++ % size] = i + 1 - length;
    }
    struct buffer seed = {0};
    buffer_append(&seed, &setup, sizeof setup);
    buffer_append(&seed, ram, used_at);
    fuzz_save(&seed);
}

void fuzz_seeds(void)
{
    for (int writable = 0; writable <= 1; writable++) {
        save_seed(1, 1, writable);
        save_seed(8, 2, writable);
        save_seed(32, CHAIN_MAX_SEGMENTS, writable);
        save_seed(VIRTQUEUE_MAX_SIZE, 3, writable);
    }
}
