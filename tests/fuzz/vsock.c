/* The vsock device, between a guest and a supervisor whose steps the input chooses. While the
 * guest keeps the rules, the device must not fail, and both streams must arrive whole and within
 * their credit. After that it may fail, but only by blaming the guest, and it must never spin.
 * Covers: vmm/monitor/vsock.c vmm/monitor/virtio.c vmm/monitor/virtqueue.c */
#include <linux/virtio_mmio.h>
#include <poll.h>
#include <sys/ioctl.h>

#include "tests/fuzz/support/fuzz.h"
#include "tests/unit/support/driver.h"
#include "tests/unit/support/pattern.h"

#define MAX_STEPS 256

enum action {
    GUEST_STARTS,
    GUEST_SENDS,
    GUEST_TELLS_CREDIT,
    GUEST_OFFERS,
    GUEST_RECEIVES,
    GUEST_KICKS,
    GUEST_READS_REGISTER,
    SUPERVISOR_WRITES,
    SUPERVISOR_READS,
    MONITOR_WAKES,
    /* These may break the rules. */
    GUEST_WRITES_REGISTER,
    GUEST_CHANGES_RING,
    GUEST_CHANGES_PACKET,
    SNAPSHOT_CHANGES_STATE,
    ACTIONS,
};

struct step {
    uint16_t action, where;
    uint32_t value;
};

struct world {
    struct driver driver;
    bool honest;
    struct virtio_vsock_hdr *packet; /* the last that was sent */
    uint64_t written, read;          /* by the supervisor */
};

static void send_packet(struct world *world, uint16_t op, uint32_t size)
{
    if (driver_has_room(&world->driver, QUEUE_TX))
        world->packet = driver_send(&world->driver, op, size);
}

static void start(struct world *world, struct step step)
{
    struct driver *driver = &world->driver;
    if (driver->queue_size || virtio_is_live(&driver->vsock.state.virtio) ||
        driver->rings[QUEUE_TX].available->idx || driver->rings[QUEUE_RX].available->idx)
        return;
    driver->buffer_size = step.value;
    driver_start(driver, 2U << step.where % 7);
    send_packet(world, VIRTIO_VSOCK_OP_REQUEST, 0);
}

static void receive(struct world *world)
{
    struct driver *driver = &world->driver;
    while (world->honest && driver_receive(driver))
        require(driver->received - driver->received_told <= driver->buffer_size);
    if (!world->honest)
        driver->rings[QUEUE_RX].reaped = driver->rings[QUEUE_RX].used->idx;
}

static size_t supervisor_read(struct world *world, size_t most)
{
    static char data[DRIVER_WINDOW];
    ssize_t size = read(world->driver.supervisor, data, MIN(most, sizeof data));
    require(size <= 0 || !world->honest || pattern_follows(&world->read, data, (size_t)size));
    return (size_t)MAX(size, 0);
}

static int unread(int fd)
{
    int size;
    require(ioctl(fd, FIONREAD, &size) == 0);
    return size;
}

/* The monitor's loop would come straight back if the device kept waiting for an event that has
 * happened, and did nothing about it. */
static bool wake(struct driver *driver, bool *woke)
{
    struct vsock *vsock = &driver->vsock;
    struct pollfd stream = {vsock->stream, vsock->wanted};
    *woke = poll(&stream, 1, 0) == 1;
    if (!*woke)
        return true;
    int coming = unread(vsock->stream), going = unread(driver->supervisor);
    if (!vsock_pump(vsock, stream.revents & POLLIN, &driver->error))
        return false;
    require(unread(vsock->stream) < coming || unread(driver->supervisor) > going ||
            !(vsock->wanted & stream.revents));
    return true;
}

static void poke(void *memory, size_t size, struct step step)
{
    memcpy((char *)memory + step.where % (size / 2 - 1) * 2, &step.value, sizeof step.value);
}

static bool take_step(struct world *world, struct step step)
{
    struct driver *driver = &world->driver;
    uint32_t size = step.value % (DRIVER_MAX_DATA + 1);
    bool woke;
    world->honest &= step.action % ACTIONS < GUEST_WRITES_REGISTER;
    switch (step.action % ACTIONS) {
    case GUEST_STARTS:
        start(world, step);
        return true;
    case GUEST_SENDS:
        send_packet(world, VIRTIO_VSOCK_OP_RW,
                    world->honest ? MIN(size, driver_credit(driver)) : size);
        return true;
    case GUEST_TELLS_CREDIT:
        send_packet(world, VIRTIO_VSOCK_OP_CREDIT_UPDATE + step.where % 2, 0);
        return true;
    case GUEST_OFFERS:
        for (int i = step.where % 64; i >= 0 && driver_has_room(driver, QUEUE_RX); i--)
            driver_offer(driver, size + 1);
        return true;
    case GUEST_RECEIVES:
        receive(world);
        return true;
    case GUEST_KICKS:
        return driver_kick(driver);
    case GUEST_READS_REGISTER:
        virtio_read(&driver->vsock.state.virtio, step.where % VIRTIO_SIZE & ~3U);
        return true;
    case SUPERVISOR_WRITES: {
        ssize_t written = write(driver->supervisor, pattern_at(world->written), 2 * size);
        world->written += (uint64_t)MAX(written, 0);
        return true;
    }
    case SUPERVISOR_READS:
        supervisor_read(world, step.value);
        return true;
    case MONITOR_WAKES:
        return wake(driver, &woke);
    case GUEST_WRITES_REGISTER:
        return driver_write(driver, step.where % VIRTIO_SIZE & ~3U, step.value);
    case GUEST_CHANGES_RING:
        poke(driver->memory.ram, DRIVER_RINGS_END, step);
        return true;
    case GUEST_CHANGES_PACKET:
        if (world->packet)
            poke(world->packet, DRIVER_HEADER, step);
        return true;
    default:
        poke(&driver->vsock.state, sizeof driver->vsock.state, step);
        return true;
    }
}

/* With no more from the guest than one kick, all that it sent reaches the supervisor. */
static void check_delivery(struct world *world)
{
    require(driver_kick(&world->driver));
    for (bool woke = true; supervisor_read(world, DRIVER_WINDOW) > 0 || woke;)
        require(wake(&world->driver, &woke));
    receive(world);
    require(world->read == world->driver.sent);
    require(world->driver.received + (uint64_t)unread(world->driver.vsock.stream) ==
            world->written);
}

void fuzz_one(struct input input)
{
    struct world world = {.honest = true};
    driver_open(&world.driver);
    bool healthy = true;
    for (unsigned i = 0; healthy && input.size > 0 && i < MAX_STEPS; i++) {
        struct step step;
        input_copy(&input, &step, sizeof step);
        healthy = take_step(&world, step);
    }
    require(healthy || (!world.honest && world.driver.error.code == ERROR_GUEST));
    if (world.honest)
        check_delivery(&world);
    driver_close(&world.driver);
}

static void save_seed(uint16_t queue_order, uint32_t size, unsigned rounds, struct step ending)
{
    const struct step opening[] = {{GUEST_READS_REGISTER, VIRTIO_MMIO_DEVICE_FEATURES},
                                   {GUEST_STARTS, queue_order, DRIVER_WINDOW},
                                   {GUEST_OFFERS, 40, size},
                                   {GUEST_KICKS},
                                   {GUEST_RECEIVES}};
    const struct step round[] = {{GUEST_SENDS, 0, size},
                                 {GUEST_SENDS, 0, size},
                                 {GUEST_OFFERS, 3, size},
                                 {GUEST_KICKS},
                                 {SUPERVISOR_WRITES, 0, size},
                                 {SUPERVISOR_READS, 0, 2 * size},
                                 {MONITOR_WAKES},
                                 {GUEST_RECEIVES},
                                 {GUEST_TELLS_CREDIT, 1}};
    const struct step closing[] = {ending, {GUEST_KICKS}, {MONITOR_WAKES}};
    struct buffer seed = {0};
    buffer_append(&seed, opening, sizeof opening);
    for (unsigned i = 0; i < rounds; i++)
        buffer_append(&seed, round, sizeof round);
    buffer_append(&seed, closing, sizeof closing);
    fuzz_save(&seed);
}

void fuzz_seeds(void)
{
    save_seed(0, 1, 3, (struct step){GUEST_TELLS_CREDIT});
    save_seed(6, DRIVER_MAX_DATA, 4, (struct step){GUEST_KICKS});
    save_seed(3, 100, 1, (struct step){GUEST_WRITES_REGISTER, VIRTIO_MMIO_STATUS, 0});
    save_seed(3, 100, 1, (struct step){GUEST_CHANGES_RING, PAGE / 2, 0});
    save_seed(3, DRIVER_MAX_DATA, 1, (struct step){SNAPSHOT_CHANGES_STATE, 60, 1});
    for (size_t where = 0; where < DRIVER_HEADER / 2; where += 2)
        save_seed(3, 100, 1, (struct step){GUEST_CHANGES_PACKET, (uint16_t)where, 0x40001});
}
