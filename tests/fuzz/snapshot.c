/* A snapshot with any header, any list of used pages and any length. If it loads, each block of
 * RAM must be the right block of the file, or zeros, and writing to RAM must not reach the file.
 * That RAM is then written as a new snapshot, which must load with the same blocks.
 * Covers: vmm/monitor/snapshot.c vmm/monitor/prefault.c */
#include "monitor/snapshot.h"

#include <fcntl.h>

#include "base/file/io.h"
#include "monitor/prefault.h"
#include "tests/fuzz/support/fuzz.h"
#include "tests/unit/support/ram.h"

#define BLOCKS 12
#define CPUS 2
#define RAM_SIZE (BLOCKS * HUGE_PAGE)
#define FIELDS_SIZE offsetof(struct snapshot_header, vsock)

/* The input is this, and then what lies at SNAPSHOT_USED. The state of the device and of the
 * processors is left out: the loader only copies it. */
struct setup {
    uint8_t fields[FIELDS_SIZE];
    uint8_t has_block[4];
    uint32_t length; /* of the file */
};

/* Each block of the file begins with its number, from 1. */
static int write_file(const struct setup *setup, struct input used)
{
    uint32_t length = setup->length % (SNAPSHOT_BLOCKS + RAM_SIZE + HUGE_PAGE);
    int fd = scratch_file(setup->fields, sizeof setup->fields);
    require(io_write_at(fd, setup->has_block, sizeof setup->has_block,
                        offsetof(struct snapshot_header, has_block)));
    require(io_write_at(fd, used.data, used.size, SNAPSHOT_USED));
    for (uint8_t i = 0; SNAPSHOT_BLOCKS + i * HUGE_PAGE < length; i++)
        require(io_write_at(fd, &(uint8_t){i + 1}, 1, SNAPSHOT_BLOCKS + i * HUGE_PAGE));
    require(ftruncate(fd, length) == 0);
    return fd;
}

static void check_ram(const struct snapshot_header *header, const struct memory *memory, int fd)
{
    require(header->magic == SNAPSHOT_MAGIC && header->cpus == CPUS);
    require(header->ram_size == RAM_SIZE && header->image_size == memory->image_size);
    uint8_t saved = 0, byte;
    for (unsigned i = 0; i < BLOCKS; i++) {
        uint8_t *block = memory->ram + i * HUGE_PAGE;
        if (!isset(header->has_block, i)) {
            require(block[0] == 0);
            continue;
        }
        /* The last byte would raise SIGBUS if it lay beyond the file. */
        require(block[0] == saved + 1 && block[HUGE_PAGE - 1] == 0);
        block[0] = 0xff;
        require(io_read_at(fd, &byte, 1, SNAPSHOT_BLOCKS + saved++ * HUGE_PAGE) && byte == saved);
    }
}

/* check_ram() has marked each block that holds data. */
static void check_copy(const struct snapshot_header *original, const struct memory *memory)
{
    struct error error;
    autoclose int pagemap = open("/proc/self/pagemap", O_RDONLY);
    autoclose int fd = scratch_file("", 0);
    autofree struct snapshot *copy = snapshot_new(memory, CPUS);
    uint32_t *runs = &copy->header.used_runs;
    require(ftruncate(fd, (off_t)monitor_snapshot_bound(RAM_SIZE)) == 0);
    require(prefault_record(fd, SNAPSHOT_USED, runs, memory, pagemap, &error));
    require(snapshot_save(copy, fd, memory, pagemap, &error));
    require(snapshot_load(copy, fd, memory, CPUS, &error));
    require(prefault_apply(fd, SNAPSHOT_USED, *runs, memory, -1, &error));
    for (unsigned i = 0; i < BLOCKS; i++)
        require(memory->ram[i * HUGE_PAGE] == (isset(original->has_block, i) ? 0xff : 0));
}

void fuzz_one(struct input input)
{
    static struct memory memory;
    if (!memory.ram)
        ram_open(&memory, RAM_SIZE);
    require(mmap(memory.ram, RAM_SIZE, PROT_READ | PROT_WRITE,
                 MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED);

    struct setup setup;
    struct error error;
    input_copy(&input, &setup, sizeof setup);
    autoclose int fd = write_file(&setup, input);
    autofree struct snapshot *snapshot = snapshot_new(&memory, CPUS);
    if (snapshot_load(snapshot, fd, &memory, CPUS, &error) &&
        prefault_apply(fd, SNAPSHOT_USED, snapshot->header.used_runs, &memory, -1, &error)) {
        check_ram(&snapshot->header, &memory, fd);
        check_copy(&snapshot->header, &memory);
    } else {
        require(error.code == ERROR_SNAPSHOT);
    }
}

static void save_seed(uint32_t blocks, uint32_t used_runs)
{
    const struct page_run runs[] = {
        {0, 1, true}, {500 * PAGE, 30}, {530 * PAGE, 3, true}, {RAM_SIZE - PAGE, 1}};
    struct setup setup = {.length = SNAPSHOT_BLOCKS + __builtin_popcount(blocks) * HUGE_PAGE};
    const struct snapshot_header header = {.magic = SNAPSHOT_MAGIC,
                                           .file_size = setup.length,
                                           .ram_size = RAM_SIZE,
                                           .image_size = HUGE_PAGE,
                                           .cpus = CPUS,
                                           .used_runs = used_runs};
    memcpy(setup.fields, &header, sizeof setup.fields);
    memcpy(setup.has_block, &blocks, sizeof setup.has_block);
    struct buffer seed = {0};
    buffer_append(&seed, &setup, sizeof setup);
    buffer_append(&seed, runs, used_runs * sizeof *runs);
    fuzz_save(&seed);
}

void fuzz_seeds(void)
{
    save_seed(0, 0);
    save_seed(0x001, 1);
    save_seed(0x8b3, 4);
    save_seed(0xfff, 4);
}
