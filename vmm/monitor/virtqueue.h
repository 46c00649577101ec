/* A split virtqueue (virtio 1.2, 2.7), as the device sees it. The rings are the guest's:
 * each value is read from them once, and checked before it is used. Whatever breaks a rule
 * fails with ERROR_GUEST. */
#pragma once

#include <sys/uio.h>

#include "monitor/memory.h"

#define VIRTQUEUE_MAX_SIZE 128
/* Linux sends a header and at most MAX_SKB_FRAGS, 17 by default, pieces of data. */
#define CHAIN_MAX_SEGMENTS 20

/* Holds no pointer, so that a snapshot can keep it as it is. */
struct virtqueue {
    uint64_t descriptors, available, used; /* guest addresses */
    uint32_t size;
    uint32_t ready;
    uint16_t next; /* chains are used in the order given, so one index serves both rings */
};

/* The buffers of one request. Each lies in guest RAM. */
struct chain {
    uint16_t head;
    unsigned count;
    size_t size;
    struct iovec segments[CHAIN_MAX_SEGMENTS];
};

/* How many chains the guest has offered that are not yet used. */
bool virtqueue_pending(const struct virtqueue *queue, const struct memory *memory, unsigned *count,
                       struct error *error);

/* Reads the `nth` of the pending chains, all of whose buffers must be `writable`, or none. */
bool virtqueue_peek(const struct virtqueue *queue, const struct memory *memory, unsigned nth,
                    bool writable, struct chain *chain, struct error *error);

/* Returns the first pending chain to the guest, with `written` bytes in it. */
void virtqueue_use(struct virtqueue *queue, const struct memory *memory, uint16_t head,
                   uint32_t written);

/* Whether the guest asks for an interrupt about what has been used. */
bool virtqueue_wants_interrupt(const struct virtqueue *queue, const struct memory *memory);

/* Lists in `slice` the pieces of the chain's bytes [offset, offset + size), which it must
 * have. Returns how many there are; `slice` needs room for chain->count. */
unsigned chain_slice(const struct chain *chain, size_t offset, size_t size, struct iovec *slice);

/* Copy from and to the chain's first `size` bytes, which it must have. */
void chain_read(const struct chain *chain, void *data, size_t size);
void chain_write(const struct chain *chain, const void *data, size_t size);
