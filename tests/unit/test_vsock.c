/* The vsock device and its registers, as a driver and a supervisor see them. */
#include <linux/virtio_ids.h>
#include <linux/virtio_mmio.h>
#include <poll.h>

#include "tests/unit/support/driver.h"
#include "tests/unit/support/pattern.h"
#include "tests/unit/support/unit.h"

static struct driver driver = {.vsock.stream = -1, .supervisor = -1};
static uint64_t supervisor_position;

static void power_on(void)
{
    driver_close(&driver);
    driver_open(&driver);
    supervisor_position = 0;
}

static void start(void)
{
    power_on();
    driver_start(&driver, 32);
}

static void connect_with(uint32_t buffer_size)
{
    start();
    driver.buffer_size = buffer_size;
    driver_offer(&driver, 1);
    driver_send(&driver, VIRTIO_VSOCK_OP_REQUEST, 0);
    assert_true(driver_kick(&driver));
    assert_true(driver_receive(&driver));
}

static void pump(void)
{
    assert_true(vsock_pump(&driver.vsock, true, &driver.error));
}

static void supervisor_read(void)
{
    static char data[DRIVER_WINDOW];
    for (ssize_t size; (size = read(driver.supervisor, data, sizeof data)) > 0; pump())
        assert_true(pattern_follows(&supervisor_position, data, (size_t)size));
}

static void supervisor_write(size_t size)
{
    assert_int_equal(write(driver.supervisor, pattern_at(0), size), size);
    pump();
}

static void send_through(uint32_t size)
{
    driver_send(&driver, VIRTIO_VSOCK_OP_RW, size);
    assert_true(driver_kick(&driver));
    supervisor_read();
}

#define assert_kick_fails(words)                                                                   \
    do {                                                                                           \
        assert_false(driver_kick(&driver));                                                        \
        assert_error(driver.error, ERROR_GUEST, words);                                            \
    } while (0)

#define assert_refused(field, value, words)                                                        \
    do {                                                                                           \
        connect_with(DRIVER_WINDOW);                                                               \
        driver_send(&driver, VIRTIO_VSOCK_OP_RW, 10)->field = value;                               \
        assert_kick_fails(words);                                                                  \
    } while (0)

TEST(test_registers_describe_a_vsock_device_with_three_queues)
{
    const struct virtio *virtio = &driver.vsock.state.virtio;
    power_on();
    assert_int_equal(virtio_read(virtio, VIRTIO_MMIO_DEVICE_ID), VIRTIO_ID_VSOCK);
    assert_int_equal(virtio_read(virtio, VIRTIO_MMIO_CONFIG), VIRTIO_GUEST_CID);
    assert_int_equal(virtio_read(virtio, VIRTIO_MMIO_DEVICE_FEATURES), 0);
    assert_int_equal(virtio_read(virtio, VIRTIO_MMIO_QUEUE_NUM_MAX), VIRTQUEUE_MAX_SIZE);
    assert_true(driver_write(&driver, VIRTIO_MMIO_QUEUE_SEL, QUEUE_COUNT));
    assert_int_equal(virtio_read(virtio, VIRTIO_MMIO_QUEUE_NUM_MAX), 0);
    assert_false(driver_write(&driver, VIRTIO_MMIO_QUEUE_NUM, 8));
}

TEST(test_feature_that_was_not_offered_is_refused)
{
    power_on();
    assert_false(driver_write(&driver, VIRTIO_MMIO_DRIVER_FEATURES, BIT(VIRTIO_RING_F_EVENT_IDX)));
    assert_error(driver.error, ERROR_GUEST, "not offered");
}

TEST(test_live_device_can_be_neither_moved_nor_reset)
{
    start();
    assert_false(driver_write(&driver, VIRTIO_MMIO_QUEUE_DESC_LOW, 0));
    assert_error(driver.error, ERROR_GUEST, "live");
    assert_false(driver_write(&driver, VIRTIO_MMIO_STATUS, 0));
    assert_error(driver.error, ERROR_GUEST, "reset");
}

TEST(test_connection_is_answered_once_there_is_a_buffer)
{
    start();
    driver_send(&driver, VIRTIO_VSOCK_OP_REQUEST, 0);
    driver_send(&driver, VIRTIO_VSOCK_OP_CREDIT_REQUEST, 0);
    assert_true(driver_kick(&driver));
    assert_false(driver.vsock.interrupt);
    driver_offer(&driver, 1);
    assert_true(driver_kick(&driver));
    assert_true(driver.vsock.interrupt && driver_receive(&driver));
    assert_int_equal(driver.last.op, VIRTIO_VSOCK_OP_RESPONSE);
    assert_int_equal(driver_credit(&driver), DRIVER_WINDOW);
}

TEST(test_there_is_one_connection_to_one_address)
{
    start();
    driver_send(&driver, VIRTIO_VSOCK_OP_RW, 1);
    assert_kick_fails("before the connection");
    assert_refused(op, VIRTIO_VSOCK_OP_REQUEST, "second connection");
    assert_refused(src_port, DRIVER_PORT + 1, "second connection");
    assert_refused(dst_port, 1, "address");
    assert_refused(dst_cid, 1, "address");
    assert_refused(src_cid, 4, "address");
    assert_refused(type, VIRTIO_VSOCK_TYPE_SEQPACKET, "address");
    assert_refused(op, VIRTIO_VSOCK_OP_SHUTDOWN, "closed");
}

TEST(test_malformed_packet_is_refused)
{
    assert_refused(len, 11, "claims");
    assert_refused(op, 99, "operation");
    assert_refused(fwd_cnt, 1, "never sent");
    start();
    driver_send(&driver, VIRTIO_VSOCK_OP_REQUEST, 0);
    driver.rings[QUEUE_TX].table[1].len--;
    assert_kick_fails("shorter");
    start();
    driver_offer(&driver, 0);
    driver_send(&driver, VIRTIO_VSOCK_OP_REQUEST, 0);
    assert_kick_fails("no room");
}

TEST(test_packet_stays_in_its_queue_until_the_stream_has_all_of_it)
{
    connect_with(DRIVER_WINDOW);
    for (int i = 0; i < 3; i++)
        driver_send(&driver, VIRTIO_VSOCK_OP_RW, DRIVER_MAX_DATA - 1);
    assert_true(driver_kick(&driver));
    assert_true(driver.vsock.wanted & POLLOUT);
    assert_in_range(driver.vsock.state.passed, 1, DRIVER_MAX_DATA - 2);
    assert_in_range(driver.rings[QUEUE_TX].used->idx, 1, 3);
    supervisor_read();
    assert_int_equal(supervisor_position, driver.sent);
    assert_int_equal(driver.rings[QUEUE_TX].used->idx, 4);
    assert_false(driver.vsock.wanted & POLLOUT);
}

TEST(test_packet_that_shrinks_while_it_is_passed_on_is_refused)
{
    struct virtio_vsock_hdr *packets[3];
    connect_with(DRIVER_WINDOW);
    for (size_t i = 0; i < COUNT(packets); i++)
        packets[i] = driver_send(&driver, VIRTIO_VSOCK_OP_RW, DRIVER_MAX_DATA - 1);
    assert_true(driver_kick(&driver));
    for (size_t i = 0; i < COUNT(packets); i++)
        packets[i]->len = 0;
    assert_kick_fails("changed a packet");
}

TEST(test_credit_comes_back_at_half_the_window)
{
    connect_with(DRIVER_WINDOW);
    driver_offer(&driver, 1);
    for (size_t sent = 0; sent < DRIVER_WINDOW / 2; sent += DRIVER_MAX_DATA) {
        assert_false(driver_receive(&driver));
        send_through(DRIVER_MAX_DATA);
    }
    assert_true(driver_receive(&driver));
    assert_int_equal(driver.last.op, VIRTIO_VSOCK_OP_CREDIT_UPDATE);
    assert_int_equal(driver_credit(&driver), DRIVER_WINDOW);
}

TEST(test_sending_beyond_the_credit_is_refused)
{
    connect_with(DRIVER_WINDOW);
    while (driver_credit(&driver) > 0)
        send_through(DRIVER_MAX_DATA);
    driver_send(&driver, VIRTIO_VSOCK_OP_RW, 1);
    assert_kick_fails("more than its credit");
}

TEST(test_device_waits_for_the_guests_credit_and_buffers)
{
    connect_with(100);
    for (int i = 0; i < 3; i++)
        driver_offer(&driver, 60);
    supervisor_write(1000);
    assert_true(driver_receive(&driver) && driver_receive(&driver));
    assert_int_equal(driver.received, 100);
    assert_int_equal(driver.vsock.wanted, 0);

    driver_send(&driver, VIRTIO_VSOCK_OP_CREDIT_UPDATE, 0);
    assert_true(driver_kick(&driver));
    assert_int_equal(driver.vsock.wanted, POLLIN);
    pump();
    assert_true(driver_receive(&driver));
    assert_int_equal(driver.received, 160);
    assert_int_equal(driver.vsock.wanted, 0);
}

TEST(test_counters_wrap_at_32_bits)
{
    struct vsock_state *counters = &driver.vsock.state;
    connect_with(DRIVER_WINDOW);
    counters->received = counters->received_credited = UINT32_MAX - 5;
    driver_offer(&driver, 1);
    send_through(10);
    driver_send(&driver, VIRTIO_VSOCK_OP_CREDIT_REQUEST, 0);
    assert_true(driver_kick(&driver) && driver_receive(&driver));
    assert_int_equal(driver.last.fwd_cnt, 4);

    counters->sent = counters->sent_taken = UINT32_MAX - 5;
    driver_offer(&driver, 10);
    supervisor_write(10);
    driver_send(&driver, VIRTIO_VSOCK_OP_CREDIT_UPDATE, 0)->fwd_cnt = 4;
    assert_true(driver_kick(&driver));
    driver_send(&driver, VIRTIO_VSOCK_OP_CREDIT_UPDATE, 0)->fwd_cnt = 3;
    assert_kick_fails("never sent");
}

TEST(test_sent_packets_interrupt_only_at_a_quarter_of_the_queue)
{
    connect_with(DRIVER_WINDOW);
    driver.vsock.interrupt = false;
    for (int descriptors = 2; descriptors <= 8; descriptors += 2) {
        send_through(1);
        assert_int_equal(driver.vsock.interrupt, descriptors == 8);
    }
}

TEST(test_closed_stream_is_not_blamed_on_the_guest)
{
    connect_with(DRIVER_WINDOW);
    driver_offer(&driver, 1);
    close_fd(&driver.supervisor);
    assert_false(vsock_pump(&driver.vsock, true, &driver.error));
    assert_error(driver.error, ERROR_HOST, "supervisor closed");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_registers_describe_a_vsock_device_with_three_queues),
        cmocka_unit_test(test_feature_that_was_not_offered_is_refused),
        cmocka_unit_test(test_live_device_can_be_neither_moved_nor_reset),
        cmocka_unit_test(test_connection_is_answered_once_there_is_a_buffer),
        cmocka_unit_test(test_there_is_one_connection_to_one_address),
        cmocka_unit_test(test_malformed_packet_is_refused),
        cmocka_unit_test(test_packet_stays_in_its_queue_until_the_stream_has_all_of_it),
        cmocka_unit_test(test_packet_that_shrinks_while_it_is_passed_on_is_refused),
        cmocka_unit_test(test_credit_comes_back_at_half_the_window),
        cmocka_unit_test(test_sending_beyond_the_credit_is_refused),
        cmocka_unit_test(test_device_waits_for_the_guests_credit_and_buffers),
        cmocka_unit_test(test_counters_wrap_at_32_bits),
        cmocka_unit_test(test_sent_packets_interrupt_only_at_a_quarter_of_the_queue),
        cmocka_unit_test(test_closed_stream_is_not_blamed_on_the_guest),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
