/* The guest's side of the vsock device: a driver that keeps the rules, and reaches the device
 * only through its registers and guest memory. A test breaks a rule by changing what it wrote. */
#pragma once

#include <linux/virtio_ring.h>
#include <linux/virtio_vsock.h>

#include "monitor/vsock.h"

#define DRIVER_PORT 5000
#define DRIVER_HEADER sizeof(struct virtio_vsock_hdr)
#define DRIVER_MAX_DATA (64 * KIB)
#define DRIVER_WINDOW (512 * KIB)

/* The rings of all queues lie below this address, and the buffers above it. */
#define DRIVER_RINGS_END (QUEUE_COUNT * PAGE)

struct driver_ring {
    struct vring_desc *table;
    struct vring_avail *available;
    struct vring_used *used;
    uint16_t offered, reaped;
};

struct driver {
    struct memory memory;
    struct vsock vsock;
    int supervisor; /* the other end of the device's stream; does not block */
    struct error error;

    unsigned queue_size;
    struct driver_ring rings[QUEUE_COUNT];
    uint32_t buffer_size;           /* that it tells the device of */
    uint64_t sent, received;        /* positions in the pattern */
    uint32_t received_told;         /* the credit that it has given */
    uint32_t host_taken, host_size; /* and got */
    struct virtio_vsock_hdr last;   /* the last header from the device */
};

/* Gives the device zeroed rings and a stream that holds little. One can be open at a time. */
void driver_open(struct driver *driver);
void driver_close(struct driver *driver);

/* Writes a register and, as the monitor does, lets the device work if that was a kick. */
bool driver_write(struct driver *driver, uint64_t offset, uint32_t value);
bool driver_kick(struct driver *driver);

/* Takes the device from reset to live. Each chain has two descriptors. */
void driver_start(struct driver *driver, unsigned queue_size);

/* Whether the queue has descriptors for another chain. */
bool driver_has_room(const struct driver *driver, unsigned queue);

/* Offers a packet with the pattern's next `size` bytes. Returns its header in guest memory. */
struct virtio_vsock_hdr *driver_send(struct driver *driver, uint16_t op, uint32_t size);

/* Offers a receive buffer with room for `size` bytes of data. */
void driver_offer(struct driver *driver, uint32_t size);

/* Takes a packet, if the device has delivered one, into driver->last. Aborts unless it is
 * well addressed, fits its buffer, and continues the pattern. */
bool driver_receive(struct driver *driver);

/* How many more bytes the device has said that it has room for. */
uint32_t driver_credit(const struct driver *driver);
