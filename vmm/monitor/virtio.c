#include "monitor/virtio.h"

#include <linux/virtio_config.h>
#include <linux/virtio_ids.h>
#include <linux/virtio_mmio.h>

#include "proto/monitor.h"

#define MAGIC 0x74726976 /* "virt" */

/* The only feature on offer is virtio 1.0 itself. */
static uint32_t features(uint32_t page)
{
    return page == VIRTIO_F_VERSION_1 / 32 ? BIT(VIRTIO_F_VERSION_1 % 32) : 0;
}

bool virtio_is_live(const struct virtio *virtio)
{
    return virtio->status & VIRTIO_CONFIG_S_DRIVER_OK;
}

uint32_t virtio_read(const struct virtio *virtio, uint64_t offset)
{
    bool queue_exists = virtio->queue_index < QUEUE_COUNT;
    switch (offset) {
    case VIRTIO_MMIO_MAGIC_VALUE:
        return MAGIC;
    case VIRTIO_MMIO_VERSION:
        return 2;
    case VIRTIO_MMIO_DEVICE_ID:
        return VIRTIO_ID_VSOCK;
    case VIRTIO_MMIO_VENDOR_ID:
        return MVBOX_VIRTIO_VENDOR;
    case VIRTIO_MMIO_DEVICE_FEATURES:
        return features(virtio->device_features_page);
    case VIRTIO_MMIO_QUEUE_NUM_MAX:
        return queue_exists ? VIRTQUEUE_MAX_SIZE : 0;
    case VIRTIO_MMIO_QUEUE_READY:
        return queue_exists ? virtio->queues[virtio->queue_index].ready : 0;
    case VIRTIO_MMIO_INTERRUPT_STATUS:
        /* The line is edge-triggered and not shared, and there is one reason to raise it. */
        return VIRTIO_MMIO_INT_VRING;
    case VIRTIO_MMIO_STATUS:
        return virtio->status;
    case VIRTIO_MMIO_CONFIG:
        return VIRTIO_GUEST_CID;
    default:
        return 0;
    }
}

/* An address's low half has a register at a multiple of 16, and its high half the next. */
static void set_half(uint64_t *address, uint64_t offset, uint32_t value)
{
    unsigned shift = offset % 16 ? 32 : 0;
    *address = (*address & ~((uint64_t)UINT32_MAX << shift)) | (uint64_t)value << shift;
}

static bool write_queue(struct virtio *virtio, uint64_t offset, uint32_t value, struct error *error)
{
    if (virtio->queue_index >= QUEUE_COUNT || virtio_is_live(virtio))
        return fail_as(error, ERROR_GUEST,
                       "the guest broke virtio's rules: it set up a live or missing queue");
    struct virtqueue *queue = &virtio->queues[virtio->queue_index];
    switch (offset) {
    case VIRTIO_MMIO_QUEUE_NUM:
        queue->size = value;
        return true;
    case VIRTIO_MMIO_QUEUE_READY:
        queue->ready = value;
        return true;
    case VIRTIO_MMIO_QUEUE_DESC_LOW:
    case VIRTIO_MMIO_QUEUE_DESC_HIGH:
        set_half(&queue->descriptors, offset, value);
        return true;
    case VIRTIO_MMIO_QUEUE_AVAIL_LOW:
    case VIRTIO_MMIO_QUEUE_AVAIL_HIGH:
        set_half(&queue->available, offset, value);
        return true;
    case VIRTIO_MMIO_QUEUE_USED_LOW:
    case VIRTIO_MMIO_QUEUE_USED_HIGH:
        set_half(&queue->used, offset, value);
        return true;
    default:
        return fail_as(error, ERROR_GUEST,
                       "the guest broke virtio's rules: it wrote to register %#x", (int)offset);
    }
}

static bool write_status(struct virtio *virtio, uint32_t value, struct error *error)
{
    /* There is one connection in a guest's life, and a reset would end it. */
    if (virtio_is_live(virtio) && !(value & VIRTIO_CONFIG_S_DRIVER_OK))
        return fail_as(error, ERROR_GUEST, "the guest reset its vsock device");
    if (value == 0)
        *virtio = (struct virtio){0};
    virtio->status = value;
    return true;
}

bool virtio_write(struct virtio *virtio, uint64_t offset, uint32_t value, bool *kicked,
                  struct error *error)
{
    /* Buffers may have been offered before the device went live. */
    *kicked = offset == VIRTIO_MMIO_QUEUE_NOTIFY || offset == VIRTIO_MMIO_STATUS;
    switch (offset) {
    case VIRTIO_MMIO_QUEUE_NOTIFY:
    case VIRTIO_MMIO_INTERRUPT_ACK:
        return true;
    case VIRTIO_MMIO_DEVICE_FEATURES_SEL:
        virtio->device_features_page = value;
        return true;
    case VIRTIO_MMIO_DRIVER_FEATURES_SEL:
        virtio->driver_features_page = value;
        return true;
    case VIRTIO_MMIO_DRIVER_FEATURES:
        return (value & ~features(virtio->driver_features_page)) == 0 ||
               fail_as(error, ERROR_GUEST,
                       "the guest broke virtio's rules: it took a feature that was not offered");
    case VIRTIO_MMIO_QUEUE_SEL:
        virtio->queue_index = value;
        return true;
    case VIRTIO_MMIO_STATUS:
        return write_status(virtio, value, error);
    default:
        return write_queue(virtio, offset, value, error);
    }
}
