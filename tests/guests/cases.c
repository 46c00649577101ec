/* Guests that own their kernel, and break one rule each. tests/e2e/test_hostile_guest.py
 * says how each must end. */
#include "monitor/virtio.h"
#include "proto/frame.h"
#include "proto/monitor.h"
#include "tests/guests/guest.h"

static char bytes[64 * KIB];

static void send_descriptor(struct vring_desc descriptor)
{
    start_device((uintptr_t)queues[TX].descriptors);
    queues[TX].descriptors[0] = descriptor;
    offer(TX);
}

GUEST(descriptor_loop)
{
    send_descriptor((struct vring_desc){(uintptr_t)bytes, 64, VRING_DESC_F_NEXT, 0});
}

GUEST(descriptor_outside_table)
{
    send_descriptor((struct vring_desc){(uintptr_t)bytes, 64, VRING_DESC_F_NEXT, QUEUE_SIZE});
}

GUEST(buffer_outside_ram)
{
    send_descriptor((struct vring_desc){2 * GIB, 64});
}

GUEST(buffer_wraps_around)
{
    send_descriptor((struct vring_desc){UINT64_MAX - 16, 64});
}

GUEST(buffer_in_image)
{
    connect();
    queues[RX].descriptors[0] = (struct vring_desc){IMAGE_ADDRESS, 4096, VRING_DESC_F_WRITE};
    offer(RX);
}

GUEST(ring_in_image)
{
    start_device(IMAGE_ADDRESS);
}

GUEST(free_the_image)
{
    write_register(VIRTIO_FREE_BLOCK, IMAGE_ADDRESS >> MVBOX_FREE_BLOCK_SHIFT);
}

GUEST(ring_index_ahead)
{
    start_device((uintptr_t)queues[TX].descriptors);
    queues[TX].available.index = 1000;
    offer(TX);
}

GUEST(write_to_image)
{
    store(IMAGE_ADDRESS + 1024, 1);
}

/* With no receive buffer, it is never given more credit. The frames are harmless. */
GUEST(credit_overrun)
{
    static struct frame frames[1000];
    for (size_t i = 0; i < COUNT(frames); i++)
        frames[i] = (struct frame){.operation = 99, .type = FRAME_RESET};
    connect();
    for (;;)
        send_packet(make_header(VIRTIO_VSOCK_OP_RW, sizeof frames), frames, sizeof frames);
}

GUEST(credit_for_nothing)
{
    struct virtio_vsock_hdr header = make_header(VIRTIO_VSOCK_OP_CREDIT_UPDATE, 0);
    header.fwd_cnt = 1 << 20;
    connect();
    send_packet(header, 0, 0);
}

GUEST(packet_longer_than_buffer)
{
    connect();
    send_packet(make_header(VIRTIO_VSOCK_OP_RW, 5000), bytes, 10);
}

GUEST(other_port)
{
    struct virtio_vsock_hdr header = make_header(VIRTIO_VSOCK_OP_REQUEST, 0);
    header.dst_port = 22;
    start_device((uintptr_t)queues[TX].descriptors);
    send_packet(header, 0, 0);
}

GUEST(oversized_frame)
{
    static const struct frame frame = {UINT32_MAX, 1, FRAME_DATA};
    connect();
    send_packet(make_header(VIRTIO_VSOCK_OP_RW, sizeof frame), &frame, sizeof frame);
}

GUEST(device_reset)
{
    connect();
    write_register(VIRTIO_MMIO_STATUS, 0);
}

GUEST(endless_kicks)
{
    connect();
    for (;;)
        write_register(VIRTIO_MMIO_QUEUE_NOTIFY, TX);
}

GUEST(log_flood)
{
    for (;;)
        print("flood flood flood flood flood flood flood flood flood flood flood flood\n");
}

GUEST(silence)
{
}

GUEST(spin)
{
    for (;;)
        continue;
}

GUEST(last_words)
{
    print("last words \033]0;owned\a\033[2J\n");
    die();
}

/* KVM cannot fetch instructions from where there is no memory. */
GUEST(run_from_nowhere)
{
    print("about to jump\n");
    ((void (*)(void))(3 * GIB))(); // NOLINT(performance-no-int-to-ptr)
}
