#include "tests/unit/support/driver.h"

#include <linux/virtio_config.h>
#include <linux/virtio_mmio.h>
#include <string.h>
#include <sys/socket.h>

#include "proto/monitor.h"
#include "tests/unit/support/pattern.h"
#include "tests/unit/support/require.h"

#define HOST_CID 2
#define MAX_CHAINS (VIRTQUEUE_MAX_SIZE / 2)
#define SLOT_SIZE (DRIVER_MAX_DATA + PAGE)
#define AVAILABLE_OFFSET 2048
#define USED_OFFSET 2560

void driver_open(struct driver *driver)
{
    static _Alignas(16) uint8_t ram[DRIVER_RINGS_END + 2 * MAX_CHAINS * SLOT_SIZE];
    memset(ram, 0, DRIVER_RINGS_END);
    int ends[2], size = 32 * KIB;
    require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) == 0);
    require(setsockopt(ends[0], SOL_SOCKET, SO_SNDBUF, &size, sizeof size) == 0);
    *driver = (struct driver){{ram, sizeof ram},
                              {.memory = &driver->memory, .stream = ends[0]},
                              ends[1],
                              .buffer_size = DRIVER_WINDOW};
    for (unsigned i = 0; i < QUEUE_COUNT; i++) {
        uint8_t *page = ram + i * PAGE;
        driver->rings[i] = (struct driver_ring){(void *)page, (void *)(page + AVAILABLE_OFFSET),
                                                (void *)(page + USED_OFFSET)};
    }
}

void driver_close(struct driver *driver)
{
    close_fd(&driver->vsock.stream);
    close_fd(&driver->supervisor);
}

bool driver_write(struct driver *driver, uint64_t offset, uint32_t value)
{
    bool kicked;
    return virtio_write(&driver->vsock.state.virtio, offset, value, &kicked, &driver->error) &&
           (!kicked || vsock_pump(&driver->vsock, false, &driver->error));
}

bool driver_kick(struct driver *driver)
{
    return driver_write(driver, VIRTIO_MMIO_QUEUE_NOTIFY, QUEUE_TX);
}

void driver_start(struct driver *driver, unsigned queue_size)
{
    const uint32_t found = VIRTIO_CONFIG_S_ACKNOWLEDGE | VIRTIO_CONFIG_S_DRIVER;
    driver->queue_size = queue_size;
    require(driver_write(driver, VIRTIO_MMIO_STATUS, 0));
    require(driver_write(driver, VIRTIO_MMIO_STATUS, found));
    require(driver_write(driver, VIRTIO_MMIO_DRIVER_FEATURES_SEL, VIRTIO_F_VERSION_1 / 32));
    require(driver_write(driver, VIRTIO_MMIO_DRIVER_FEATURES, BIT(VIRTIO_F_VERSION_1 % 32)));
    for (uint32_t i = 0; i < QUEUE_COUNT; i++) {
        require(driver_write(driver, VIRTIO_MMIO_QUEUE_SEL, i));
        require(driver_write(driver, VIRTIO_MMIO_QUEUE_NUM, queue_size));
        require(driver_write(driver, VIRTIO_MMIO_QUEUE_DESC_LOW, i * PAGE));
        require(driver_write(driver, VIRTIO_MMIO_QUEUE_AVAIL_LOW, i * PAGE + AVAILABLE_OFFSET));
        require(driver_write(driver, VIRTIO_MMIO_QUEUE_USED_LOW, i * PAGE + USED_OFFSET));
        require(driver_write(driver, VIRTIO_MMIO_QUEUE_READY, 1));
    }
    require(driver_write(driver, VIRTIO_MMIO_STATUS,
                         found | VIRTIO_CONFIG_S_FEATURES_OK | VIRTIO_CONFIG_S_DRIVER_OK));
}

bool driver_has_room(const struct driver *driver, unsigned queue)
{
    const struct driver_ring *ring = &driver->rings[queue];
    uint16_t returned = queue == QUEUE_TX ? ring->used->idx : ring->reaped;
    return (uint16_t)(ring->offered - returned) < driver->queue_size / 2;
}

static uint64_t slot_address(unsigned queue, uint16_t head)
{
    return DRIVER_RINGS_END + (queue * MAX_CHAINS + head / 2) * SLOT_SIZE;
}

static uint16_t head_of(const struct driver *driver, uint16_t number)
{
    return (uint16_t)(2 * number % driver->queue_size);
}

/* The buffers are adjacent, and meet in the middle: in the header, or in the data. */
static void *offer(struct driver *driver, unsigned queue, uint32_t size, uint16_t flags)
{
    struct driver_ring *ring = &driver->rings[queue];
    require(driver_has_room(driver, queue) && size <= SLOT_SIZE);
    uint16_t head = head_of(driver, ring->offered);
    uint64_t address = slot_address(queue, head);
    ring->table[head] = (struct vring_desc){address, size / 2, flags | VRING_DESC_F_NEXT, head + 1};
    ring->table[head + 1] = (struct vring_desc){address + size / 2, size - size / 2, flags};
    ring->available->ring[ring->offered++ % driver->queue_size] = head;
    ring->available->idx = ring->offered;
    return driver->memory.ram + address;
}

struct virtio_vsock_hdr *driver_send(struct driver *driver, uint16_t op, uint32_t size)
{
    struct virtio_vsock_hdr *header = offer(driver, QUEUE_TX, DRIVER_HEADER + size, 0);
    driver->received_told = (uint32_t)driver->received;
    *header = (struct virtio_vsock_hdr){.src_cid = VIRTIO_GUEST_CID,
                                        .dst_cid = HOST_CID,
                                        .src_port = DRIVER_PORT,
                                        .dst_port = MONITOR_VSOCK_PORT,
                                        .len = size,
                                        .type = VIRTIO_VSOCK_TYPE_STREAM,
                                        .op = op,
                                        .buf_alloc = driver->buffer_size,
                                        .fwd_cnt = driver->received_told};
    memcpy(header + 1, pattern_at(driver->sent), size);
    driver->sent += size;
    return header;
}

void driver_offer(struct driver *driver, uint32_t size)
{
    offer(driver, QUEUE_RX, DRIVER_HEADER + size, VRING_DESC_F_WRITE);
}

bool driver_receive(struct driver *driver)
{
    struct driver_ring *ring = &driver->rings[QUEUE_RX];
    if (ring->reaped == ring->used->idx)
        return false;
    uint16_t head = head_of(driver, ring->reaped);
    const struct vring_used_elem used = ring->used->ring[ring->reaped++ % driver->queue_size];
    const struct virtio_vsock_hdr *header =
        (void *)(driver->memory.ram + slot_address(QUEUE_RX, head));
    require(used.id == head && used.len == DRIVER_HEADER + header->len);
    require(used.len <= ring->table[head].len + ring->table[head + 1].len);
    require(header->src_cid == HOST_CID && header->src_port == MONITOR_VSOCK_PORT);
    require(header->dst_cid == VIRTIO_GUEST_CID && header->dst_port == DRIVER_PORT);
    require((header->op == VIRTIO_VSOCK_OP_RW) == (header->len > 0));
    require(pattern_follows(&driver->received, header + 1, header->len));
    driver->host_taken = header->fwd_cnt;
    driver->host_size = header->buf_alloc;
    driver->last = *header;
    return true;
}

uint32_t driver_credit(const struct driver *driver)
{
    return driver->host_size - ((uint32_t)driver->sent - driver->host_taken);
}
