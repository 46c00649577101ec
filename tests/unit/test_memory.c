/* Guest addresses, on both sides of the hole for devices. */
#include "tests/unit/support/ram.h"
#include "tests/unit/support/unit.h"

#define HIGH_SIZE (4 * MIB)

static struct memory small, large;

TEST(test_span_reaches_the_last_byte_and_no_further)
{
    assert_ptr_equal(memory_span(&small, 0, small.size), small.ram);
    assert_ptr_equal(memory_span(&small, small.size - 1, 1), small.ram + small.size - 1);
    assert_null(memory_span(&small, small.size - 1, 2));
    assert_null(memory_span(&small, small.size, 0));
    assert_null(memory_span(&small, MEMORY_HIGH_START, 0));
}

TEST(test_high_memory_follows_low_memory_on_the_host)
{
    uint8_t *high = large.ram + MEMORY_HOLE_START;
    assert_ptr_equal(memory_span(&large, MEMORY_HOLE_START - 1, 1), high - 1);
    assert_ptr_equal(memory_span(&large, MEMORY_HIGH_START, HIGH_SIZE), high);
    assert_ptr_equal(memory_span(&large, memory_address(large.size - 1), 1), high + HIGH_SIZE - 1);
    assert_null(memory_span(&large, MEMORY_HIGH_START, HIGH_SIZE + 1));
    assert_null(memory_span(&large, MEMORY_HIGH_START + HIGH_SIZE, 0));
}

TEST(test_span_never_touches_the_hole)
{
    assert_null(memory_span(&large, MEMORY_HOLE_START - 1, 2));
    assert_null(memory_span(&large, MEMORY_HOLE_START, 1));
    assert_null(memory_span(&large, MEMORY_HIGH_START - 1, 2));
    assert_null(memory_span(&large, 0, large.size));
}

TEST(test_span_does_not_wrap_around)
{
    assert_null(memory_span(&large, 1, UINT64_MAX));
    assert_null(memory_span(&large, UINT64_MAX, 2));
    assert_null(memory_span(&large, MEMORY_HIGH_START + 1, UINT64_MAX));
    assert_null(memory_span(&large, MEMORY_HIGH_START, -MEMORY_HIGH_START));
}

TEST(test_image_lies_above_ram_where_no_device_reaches_it)
{
    assert_int_equal(small.image_address, 4 * GIB);
    assert_int_equal(large.image_address, 5 * GIB);
    assert_int_equal(large.image[0], 'i');
    assert_null(memory_span(&small, small.image_address, 1));
    assert_null(memory_span(&large, large.image_address, 1));
}

TEST(test_disk_must_end_within_the_width_of_addresses)
{
    struct error error;
    struct memory memory = {.disk_address = 5 * GIB, .disk_size = 59 * GIB};
    assert_true(memory_fits(&memory, 36, &error));
    memory.disk_size += HUGE_PAGE;
    assert_true(memory_fits(&memory, 37, &error));
    assert_false(memory_fits(&memory, 36, &error));
    assert_error(error, ERROR_IMAGE, "36 address bits");
}

TEST(test_released_block_is_dropped_and_its_neighbours_are_kept)
{
    struct error error;
    uint8_t *high = large.ram + MEMORY_HOLE_START;
    high[-1] = high[0] = high[2 * MIB - 1] = high[2 * MIB] = 1;
    assert_true(memory_release(&large, MEMORY_HIGH_START / (2 * MIB), &error));
    assert_int_equal(high[0] + high[2 * MIB - 1], 0);
    assert_int_equal(high[-1] + high[2 * MIB], 2);
}

TEST(test_only_blocks_of_ram_are_released)
{
    const uint64_t addresses[] = {MEMORY_HOLE_START, MEMORY_HIGH_START + HIGH_SIZE,
                                  large.image_address, UINT32_MAX * (2 * MIB)};
    for (size_t i = 0; i < COUNT(addresses); i++) {
        struct error error;
        assert_false(memory_release(&large, (uint32_t)(addresses[i] / (2 * MIB)), &error));
        assert_error(error, ERROR_GUEST, "outside RAM");
    }
}

TEST(test_private_memory_is_never_released)
{
    struct memory memory;
    struct error error;
    autoclose int image = scratch_file("i", 1);
    assert_true(memory_create(&memory, 4 * MIB, image, -1, true, &error));
    memory.ram[0] = 1;
    assert_false(memory_release(&memory, 0, &error));
    assert_error(error, ERROR_GUEST, "private");
    assert_int_equal(memory.ram[0], 1);
}

TEST(test_empty_image_is_refused)
{
    struct memory memory;
    struct error error;
    autoclose int image = scratch_file("", 0);
    assert_false(memory_create(&memory, 4 * MIB, image, -1, false, &error));
    assert_error(error, ERROR_IMAGE, "empty");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_span_reaches_the_last_byte_and_no_further),
        cmocka_unit_test(test_high_memory_follows_low_memory_on_the_host),
        cmocka_unit_test(test_span_never_touches_the_hole),
        cmocka_unit_test(test_span_does_not_wrap_around),
        cmocka_unit_test(test_image_lies_above_ram_where_no_device_reaches_it),
        cmocka_unit_test(test_disk_must_end_within_the_width_of_addresses),
        cmocka_unit_test(test_released_block_is_dropped_and_its_neighbours_are_kept),
        cmocka_unit_test(test_only_blocks_of_ram_are_released),
        cmocka_unit_test(test_private_memory_is_never_released),
        cmocka_unit_test(test_empty_image_is_refused),
    };
    ram_open(&small, 4 * MIB);
    ram_open(&large, MEMORY_HOLE_START + HIGH_SIZE);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
