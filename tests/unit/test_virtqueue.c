/* The rules of a split virtqueue. */
#include <linux/virtio_ring.h>

#include "monitor/virtqueue.h"
#include "tests/unit/support/unit.h"

#define SIZE 32
#define DATA offsetof(struct ram, data)

static struct ram {
    _Alignas(16) struct vring_desc table[SIZE];
    uint16_t flags, offered, heads[SIZE];
    uint16_t used_flags, used_count;
    struct vring_used_elem used[SIZE];
    char data[64];
} ram;
static const struct memory memory = {(uint8_t *)&ram, sizeof ram};
static struct virtqueue queue;
static struct chain chain;
static struct error error;
static unsigned pending;

/* Offers one chain, which reads "abcdefg" and has an empty buffer in the middle. */
static void reset(void)
{
    ram = (struct ram){{{DATA, 3, VRING_DESC_F_NEXT, 5},
                        [5] = {DATA, 0, VRING_DESC_F_NEXT, 2},
                        [2] = {DATA + 4, 4}},
                       .offered = 1,
                       .data = "abc-defg"};
    queue = (struct virtqueue){0, offsetof(struct ram, flags), offsetof(struct ram, used_flags),
                               SIZE, true};
}

static bool peek(bool writable)
{
    return virtqueue_pending(&queue, &memory, &pending, &error) &&
           virtqueue_peek(&queue, &memory, 0, writable, &chain, &error);
}

#define assert_refused(change, words)                                                              \
    do {                                                                                           \
        reset();                                                                                   \
        change;                                                                                    \
        assert_false(peek(false));                                                                 \
        assert_error(error, ERROR_GUEST, words);                                                   \
    } while (0)

TEST(test_chain_is_read_and_written_across_its_buffers)
{
    char text[8] = "";
    reset();
    assert_true(peek(false));
    assert_int_equal(chain.size, 7);
    chain_read(&chain, text, 7);
    assert_string_equal(text, "abcdefg");
    chain_write(&chain, "12345", 5);
    assert_string_equal(ram.data, "123-45fg");
}

TEST(test_slice_leaves_out_empty_buffers)
{
    struct iovec slice[3];
    reset();
    assert_true(peek(false));
    assert_int_equal(chain_slice(&chain, 2, 3, slice), 2);
    const struct iovec expected[] = {{ram.data + 2, 1}, {ram.data + 4, 2}};
    assert_memory_equal(slice, expected, sizeof expected);
}

TEST(test_queue_that_is_not_ready_has_nothing_pending)
{
    reset();
    queue.ready = queue.size = 0;
    assert_true(virtqueue_pending(&queue, &memory, &pending, &error));
    assert_int_equal(pending, 0);
}

TEST(test_indices_wrap_at_16_bits)
{
    reset();
    queue.next = UINT16_MAX;
    ram.heads[SIZE - 1] = 2;
    assert_true(peek(false));
    assert_int_equal(pending, 2);
    virtqueue_use(&queue, &memory, chain.head, 9);
    assert_int_equal(ram.used[SIZE - 1].id, 2);
    assert_int_equal(ram.used[SIZE - 1].len, 9);
    assert_int_equal(queue.next, 0);
}

TEST(test_guest_can_decline_interrupts)
{
    reset();
    assert_true(virtqueue_wants_interrupt(&queue, &memory));
    ram.flags = VRING_AVAIL_F_NO_INTERRUPT;
    assert_false(virtqueue_wants_interrupt(&queue, &memory));
}

TEST(test_impossible_layout_is_refused)
{
    assert_refused(queue.size = 0, "size");
    assert_refused(queue.size = 24, "size");
    assert_refused(queue.size = 2 * VIRTQUEUE_MAX_SIZE, "size");
    assert_refused(queue.descriptors = 8, "misaligned");
    assert_refused(queue.available++, "misaligned");
    assert_refused(queue.used += 2, "misaligned");
    assert_refused(queue.descriptors = -UINT64_C(16), "ring lies outside");
    assert_refused(queue.available = sizeof ram - 4, "ring lies outside");
    assert_refused(queue.used = sizeof ram - 4, "ring lies outside");
}

TEST(test_index_beyond_the_queue_is_refused)
{
    assert_refused(ram.offered = SIZE + 1, "ahead");
    assert_refused(queue.next = 2, "ahead");
    assert_refused(ram.heads[0] = SIZE, "outside its table");
    assert_refused(ram.table[5].next = SIZE, "outside its table");
}

TEST(test_bad_descriptor_is_refused)
{
    assert_refused(ram.table[5].next = 0, "loops");
    assert_refused(ram.table[2].flags = VRING_DESC_F_INDIRECT, "indirect");
    assert_refused(ram.table[2].flags = VRING_DESC_F_WRITE, "direction");
    assert_refused(ram.table[2].addr = sizeof ram - 3, "buffer lies outside");
    assert_refused(ram.table[2].addr = UINT64_MAX, "buffer lies outside");
    assert_refused(ram.table[2].len = UINT32_MAX, "buffer lies outside");
    reset();
    assert_false(peek(true));
    assert_error(error, ERROR_GUEST, "direction");
}

TEST(test_chain_may_have_the_most_segments_and_no_more)
{
    reset();
    for (uint16_t i = 0; i < SIZE; i++)
        ram.table[i] = (struct vring_desc){DATA, 1, i < CHAIN_MAX_SEGMENTS, i + 1};
    assert_false(peek(false));
    assert_error(error, ERROR_GUEST, "too long");
    ram.heads[0] = 1;
    assert_true(peek(false));
    assert_int_equal(chain.count, CHAIN_MAX_SEGMENTS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_chain_is_read_and_written_across_its_buffers),
        cmocka_unit_test(test_slice_leaves_out_empty_buffers),
        cmocka_unit_test(test_queue_that_is_not_ready_has_nothing_pending),
        cmocka_unit_test(test_indices_wrap_at_16_bits),
        cmocka_unit_test(test_guest_can_decline_interrupts),
        cmocka_unit_test(test_impossible_layout_is_refused),
        cmocka_unit_test(test_index_beyond_the_queue_is_refused),
        cmocka_unit_test(test_bad_descriptor_is_refused),
        cmocka_unit_test(test_chain_may_have_the_most_segments_and_no_more),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
