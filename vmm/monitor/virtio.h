/* The registers of a virtio-vsock device on the MMIO transport (virtio 1.2, 4.2.2). */
#pragma once

#include "monitor/virtqueue.h"

#define VIRTIO_SIZE 0x200
#define VIRTIO_GUEST_CID 3
/* The one register that is not virtio's: the guest names its free memory here. */
#define VIRTIO_FREE_BLOCK 0x1fc

enum {
    QUEUE_RX,
    QUEUE_TX,
    QUEUE_EVENT, /* for transport resets, of which there are none */
    QUEUE_COUNT,
};

/* Holds no pointer, so that a snapshot can keep it as it is. Every field may have any value. */
struct virtio {
    uint32_t status;
    uint32_t device_features_page, driver_features_page;
    uint32_t queue_index;
    struct virtqueue queues[QUEUE_COUNT];
};

/* Whether the driver has finished setting the device up. */
bool virtio_is_live(const struct virtio *virtio);

uint32_t virtio_read(const struct virtio *virtio, uint64_t offset);

/* Sets *kicked if the write asks the device to look at its queues. */
bool virtio_write(struct virtio *virtio, uint64_t offset, uint32_t value, bool *kicked,
                  struct error *error);
