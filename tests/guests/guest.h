/* What the tiny guests share: a log, and just enough of a vsock driver to misuse it. They
 * run as the kernel, with each address mapped to itself. */
#pragma once

#include <linux/virtio_mmio.h>
#include <linux/virtio_ring.h>
#include <linux/virtio_vsock.h>
#include <stdint.h>

#define QUEUE_SIZE 64
#define RX 0
#define TX 1
#define IMAGE_ADDRESS (UINT64_C(4) << 30)

struct queue {
    _Alignas(16) struct vring_desc descriptors[QUEUE_SIZE];
    struct {
        uint16_t flags, index, ring[QUEUE_SIZE];
    } available;
    _Alignas(4) struct {
        uint16_t flags, index;
        struct vring_used_elem ring[QUEUE_SIZE];
    } used;
};

extern volatile struct queue queues[2];

/* Each guest is one of these; the linker makes it guest_main(). */
#define GUEST(name)                                                                                \
    void name(void);                                                                               \
    void name(void)

/* The architecture's machine.c calls the first of these, and defines the others. */
void guest_main(void);
void print_byte(char byte);
void store(uint64_t address, uint32_t value); /* after all that came before it */
void die(void);                               /* as a kernel's panic does */

void print(const char *text);
void print_hex(uint64_t value);
void write_register(unsigned offset, uint32_t value);

/* Sets the device up, with the descriptors of its sending queue at `table`. */
void start_device(uint64_t table);

/* Offers descriptor 0 of a queue, as it stands, and kicks. */
void offer(unsigned queue);

struct virtio_vsock_hdr make_header(uint16_t op, uint32_t size);
void send_packet(struct virtio_vsock_hdr header, const void *data, uint32_t size);

/* Starts the device, and opens the connection. */
void connect(void);
