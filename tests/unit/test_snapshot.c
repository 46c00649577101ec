/* Saving RAM and state to a file, and mapping them back. */
#include <fcntl.h>
#include <sys/stat.h>

#include "base/file/io.h"
#include "monitor/snapshot.h"
#include "tests/unit/support/pattern.h"
#include "tests/unit/support/ram.h"
#include "tests/unit/support/unit.h"

#define CPUS 2
#define RAM_SIZE (8 * HUGE_PAGE)

static struct memory original, restored;
static struct snapshot *saved, *loaded;
static struct error error;
static int file;

/* Blocks 0, 1, 4 and 7 hold data. Block 2 was written to, but holds only zeros. */
static int set_up(void **state UNUSED)
{
    ram_open(&original, RAM_SIZE);
    ram_open(&restored, RAM_SIZE);
    memcpy(original.ram + HUGE_PAGE - 5000, pattern_at(0), 10000);
    memset(original.ram + 2 * HUGE_PAGE, 0, PAGE);
    memset(original.ram + 4 * HUGE_PAGE + PAGE, 7, PAGE);
    original.ram[7 * HUGE_PAGE + PAGE - 1] = 1;
    saved = snapshot_new(&original, CPUS);
    loaded = snapshot_new(&original, CPUS + 1);
    saved->header.vsock.guest_port = 1234;
    saved->cpus[CPUS - 1].regs.rip = 5678;

    /* As the builder does: the file has its length before the monitor sees it. */
    autoclose int pagemap = open("/proc/self/pagemap", O_RDONLY);
    file = scratch_file("", 0);
    assert_int_equal(ftruncate(file, (off_t)monitor_snapshot_bound(RAM_SIZE)), 0);
    assert_true(snapshot_save(saved, file, &original, pagemap, &error));
    return ftruncate(file, (off_t)saved->header.file_size);
}

static int tear_down(void **state UNUSED)
{
    ram_close(&original);
    ram_close(&restored);
    free(saved);
    free(loaded);
    return close(file);
}

static bool load(void)
{
    return snapshot_load(loaded, file, &restored, CPUS, &error);
}

static void rewrite_header(void)
{
    assert_true(io_write_at(file, &saved->header, sizeof saved->header, 0));
}

TEST(test_ram_and_state_come_back_as_they_were)
{
    assert_true(load());
    assert_true(memcmp(restored.ram, original.ram, RAM_SIZE) == 0);
    assert_int_equal(loaded->header.vsock.guest_port, 1234);
    assert_int_equal(loaded->cpus[CPUS - 1].regs.rip, 5678);
}

TEST(test_blocks_of_zeros_are_not_saved)
{
    assert_int_equal(saved->header.has_block[0], BIT(0) | BIT(1) | BIT(4) | BIT(7));
    assert_int_equal(saved->header.file_size, SNAPSHOT_BLOCKS + 4 * HUGE_PAGE);
}

TEST(test_restored_guest_cannot_change_the_snapshot)
{
    assert_true(load());
    restored.ram[4 * HUGE_PAGE + PAGE] = 8;
    ram_close(&restored);
    ram_open(&restored, RAM_SIZE);
    assert_true(load());
    assert_int_equal(restored.ram[4 * HUGE_PAGE + PAGE], 7);
}

TEST(test_file_that_is_cut_short_is_refused)
{
    const uint64_t sizes[] = {saved->header.file_size - 1, SNAPSHOT_BLOCKS, 100, 0};
    for (size_t i = 0; i < COUNT(sizes); i++) {
        assert_int_equal(ftruncate(file, (off_t)sizes[i]), 0);
        assert_false(load());
        assert_error(error, ERROR_SNAPSHOT, "cut short");
    }
}

TEST(test_file_of_another_format_is_refused)
{
    saved->header.magic++;
    rewrite_header();
    assert_false(load());
    assert_error(error, ERROR_SNAPSHOT, "damaged");
}

TEST(test_header_that_lists_more_blocks_than_there_are_is_refused)
{
    setbit(saved->header.has_block, 3);
    rewrite_header();
    assert_false(load());
    assert_error(error, ERROR_SNAPSHOT, "lacks");
}

TEST(test_snapshot_of_another_machine_is_refused)
{
    struct memory less_ram = restored, larger_image = restored;
    less_ram.size -= HUGE_PAGE;
    larger_image.image_size += HUGE_PAGE;
    assert_false(snapshot_load(loaded, file, &less_ram, CPUS, &error));
    assert_error(error, ERROR_SNAPSHOT, "another machine");
    assert_false(snapshot_load(loaded, file, &larger_image, CPUS, &error));
    assert_error(error, ERROR_SNAPSHOT, "another machine");
    assert_false(snapshot_load(loaded, file, &restored, CPUS + 1, &error));
    assert_error(error, ERROR_SNAPSHOT, "another machine");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        UNIT_WITH_FIXTURE(test_ram_and_state_come_back_as_they_were),
        UNIT_WITH_FIXTURE(test_blocks_of_zeros_are_not_saved),
        UNIT_WITH_FIXTURE(test_restored_guest_cannot_change_the_snapshot),
        UNIT_WITH_FIXTURE(test_file_that_is_cut_short_is_refused),
        UNIT_WITH_FIXTURE(test_file_of_another_format_is_refused),
        UNIT_WITH_FIXTURE(test_header_that_lists_more_blocks_than_there_are_is_refused),
        UNIT_WITH_FIXTURE(test_snapshot_of_another_machine_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
