#include "tests/guests/guest.h"

#include <linux/virtio_config.h>

#include "arch_types.h"
#include "proto/monitor.h"

volatile struct queue queues[2];

void print(const char *text)
{
    for (; *text; text++)
        print_byte(*text);
}

void print_hex(uint64_t value)
{
    for (int shift = 60; shift >= 0; shift -= 4)
        print((char[]){"0123456789abcdef"[value >> shift & 0xf], '\0'});
}

void write_register(unsigned offset, uint32_t value)
{
    store((uint64_t)ARCH_VIRTIO_ADDRESS + offset, value);
}

void start_device(uint64_t table)
{
    for (unsigned queue = RX; queue <= TX; queue++) {
        uint64_t descriptors = queue == TX ? table : (uintptr_t)queues[queue].descriptors;
        write_register(VIRTIO_MMIO_QUEUE_SEL, queue);
        write_register(VIRTIO_MMIO_QUEUE_NUM, QUEUE_SIZE);
        write_register(VIRTIO_MMIO_QUEUE_DESC_LOW, (uint32_t)descriptors);
        write_register(VIRTIO_MMIO_QUEUE_DESC_HIGH, (uint32_t)(descriptors >> 32));
        write_register(VIRTIO_MMIO_QUEUE_AVAIL_LOW, (uintptr_t)&queues[queue].available);
        write_register(VIRTIO_MMIO_QUEUE_USED_LOW, (uintptr_t)&queues[queue].used);
        write_register(VIRTIO_MMIO_QUEUE_READY, 1);
    }
    write_register(VIRTIO_MMIO_STATUS, VIRTIO_CONFIG_S_DRIVER_OK);
}

void offer(unsigned queue)
{
    queues[queue].available.index++;
    write_register(VIRTIO_MMIO_QUEUE_NOTIFY, queue);
}

struct virtio_vsock_hdr make_header(uint16_t op, uint32_t size)
{
    return (struct virtio_vsock_hdr){.src_cid = 3,
                                     .dst_cid = 2,
                                     .src_port = 5000,
                                     .dst_port = MONITOR_VSOCK_PORT,
                                     .len = size,
                                     .type = VIRTIO_VSOCK_TYPE_STREAM,
                                     .op = op,
                                     .buf_alloc = 4096};
}

void send_packet(struct virtio_vsock_hdr header, const void *data, uint32_t size)
{
    queues[TX].descriptors[0] =
        (struct vring_desc){(uintptr_t)&header, sizeof header, VRING_DESC_F_NEXT, 1};
    queues[TX].descriptors[1] = (struct vring_desc){(uintptr_t)data, size};
    offer(TX);
    while (queues[TX].used.index != queues[TX].available.index)
        continue;
    queues[TX].descriptors[0].addr = 0;
}

void connect(void)
{
    start_device((uintptr_t)queues[TX].descriptors);
    send_packet(make_header(VIRTIO_VSOCK_OP_REQUEST, 0), 0, 0);
}
