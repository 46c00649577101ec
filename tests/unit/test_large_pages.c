/* Hosts with pages of 16 and 64 KiB, as the monitor sees them: by getpagesize(), and by a pagemap
 * with one entry for each such page. */
#include "monitor/pagemap.h"
#include "monitor/prefault.h"
#include "monitor/save.h"
#include "tests/unit/support/ram.h"
#include "tests/unit/support/unit.h"

#define RAM_SIZE (4 * HUGE_PAGE)

static uint64_t host_page;
static struct memory original, restored;
static struct snapshot *snapshot;
static struct save *saves[2];
static struct error error;
static int pagemap, file;
/* The last small page of a large one, the first, one in the middle, and the end of RAM. */
static const uint64_t written[] = {64 * KIB - 1, 256 * KIB, HUGE_PAGE + 5 * PAGE, RAM_SIZE - 1};

int getpagesize(void)
{
    return (int)host_page;
}

static void put_entry(const uint8_t *address, uint64_t entry)
{
    assert_true(io_write_at(pagemap, &entry, sizeof entry, (uintptr_t)address / host_page * 8));
}

static int set_up(void **state)
{
    host_page = *(const uint64_t *)*state;
    ram_open(&original, RAM_SIZE);
    ram_open(&restored, RAM_SIZE);
    snapshot = snapshot_new(&original, 1);
    for (size_t i = 0; i < COUNT(saves); i++)
        saves[i] = save_new(&original);
    file = scratch_file("", 0);
    pagemap = scratch_file("", 0);
    put_entry(MAX(original.ram + RAM_SIZE, original.image + original.image_size), 0);
    for (size_t i = 0; i < COUNT(written); i++) {
        original.ram[written[i]] = 1;
        put_entry(original.ram + written[i], PAGEMAP_PRESENT | PAGEMAP_EXCLUSIVE);
    }
    return 0;
}

static int tear_down(void **state UNUSED)
{
    ram_close(&original);
    ram_close(&restored);
    free(snapshot);
    for (size_t i = 0; i < COUNT(saves); i++) {
        free(saves[i]->changed);
        free(saves[i]);
    }
    return close(pagemap) | close(file);
}

static void write_save(void)
{
    uint64_t size;
    assert_true(save_survey(saves[0], snapshot, &original, pagemap, &size, &error));
    assert_true(save_write(saves[0], snapshot, &original, file));
}

TEST(test_snapshot_holds_every_page_that_was_written)
{
    assert_int_equal(ftruncate(file, (off_t)monitor_snapshot_bound(RAM_SIZE)), 0);
    assert_true(snapshot_save(snapshot, file, &original, pagemap, &error));
    assert_true(snapshot_load(snapshot, file, &restored, 1, &error));
    assert_true(memcmp(restored.ram, original.ram, RAM_SIZE) == 0);
}

TEST(test_pages_to_map_ahead_are_the_hosts_whole_pages)
{
    struct page_run runs[COUNT(written)];
    uint32_t count;
    assert_true(prefault_record(file, 0, &count, &original, pagemap, &error));
    assert_int_equal(count, COUNT(runs));
    assert_true(io_read_at(file, runs, sizeof runs, 0));
    for (size_t i = 0; i < COUNT(runs); i++) {
        assert_int_equal(runs[i].address, written[i] / host_page * host_page);
        assert_int_equal(runs[i].pages * PAGE, host_page);
    }
}

TEST(test_save_is_made_of_the_hosts_whole_pages)
{
    write_save();
    assert_int_equal(saves[0]->run_count, COUNT(written));
    for (size_t i = 0; i < COUNT(written); i++) {
        assert_int_equal(saves[0]->runs[i].offset, written[i] / host_page * host_page);
        assert_int_equal(saves[0]->runs[i].size, host_page);
    }
    assert_true(save_load(saves[1], snapshot, file, -1, &restored, 1, &error));
    assert_true(memcmp(restored.ram, original.ram, RAM_SIZE) == 0);
}

TEST(test_save_from_a_host_with_smaller_pages_is_refused)
{
    write_save();
    host_page *= 4;
    assert_false(save_load(saves[1], snapshot, file, -1, &restored, 1, &error));
    assert_error(error, ERROR_SNAPSHOT, "smaller pages");
}

#define WITH_PAGES(name, size)                                                                     \
    cmocka_unit_test_prestate_setup_teardown(name, set_up, tear_down, &(uint64_t){(size)*KIB})
#define WITH_BOTH(name) WITH_PAGES(name, 16), WITH_PAGES(name, 64)

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_BOTH(test_snapshot_holds_every_page_that_was_written),
        WITH_BOTH(test_pages_to_map_ahead_are_the_hosts_whole_pages),
        WITH_BOTH(test_save_is_made_of_the_hosts_whole_pages),
        WITH_PAGES(test_save_from_a_host_with_smaller_pages_is_refused, 16),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
