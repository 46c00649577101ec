/* A save with any header, any list of blocks, any runs and any length, over a snapshot of any
 * length. If it loads, all of RAM must be readable. The machine is then changed and saved again,
 * and that save must load as exactly the same memory.
 * Covers: vmm/monitor/save.c */
#include "monitor/save.h"

#include <fcntl.h>

#include "base/file/io.h"
#include "tests/fuzz/support/fuzz.h"
#include "tests/unit/support/ram.h"

#define BLOCKS 12
#define CPUS 1
#define RAM_SIZE (BLOCKS * HUGE_PAGE)
#define PAGES (RAM_SIZE / PAGE)
#define FIELDS_SIZE offsetof(struct snapshot_header, vsock)

/* The input is this, and then the runs. The state of the device and of the processors is left out:
 * the loader only copies it. */
struct setup {
    struct save_header header;
    uint8_t fields[FIELDS_SIZE];
    uint32_t has_block;
    uint32_t length, base_length; /* of the files */
    uint16_t writes, stride;      /* the pages that the guest changes next */
};

struct machine {
    struct memory memory;
    struct snapshot *snapshot;
    struct save *save;
};

static bool load(struct machine *machine, int fd, int base)
{
    struct memory *memory = &machine->memory;
    struct error error;
    if (!memory->ram) {
        ram_open(memory, RAM_SIZE);
        machine->snapshot = snapshot_new(memory, CPUS);
        machine->save = save_new(memory);
    }
    require(mmap(memory->ram, RAM_SIZE, PROT_READ | PROT_WRITE,
                 MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED);
    memset(machine->save->changed, 0, PAGES / 8);
    bool loaded = save_load(machine->save, machine->snapshot, fd, base, memory, CPUS, &error);
    require(loaded || error.code == ERROR_SNAPSHOT);
    return loaded;
}

/* Puts a different byte at the start of every so many pages. */
static void mark_pages(int fd, uint64_t from, uint64_t length, uint8_t first)
{
    for (uint64_t at = from; at < length; at += 61 * PAGE)
        require(io_write_at(fd, &(uint8_t){first++ | 1}, 1, at));
    require(ftruncate(fd, (off_t)length) == 0);
}

static int write_save(const struct setup *setup, struct input runs)
{
    const size_t state = sizeof setup->header;
    int fd = scratch_file(&setup->header, state);
    require(io_write_at(fd, setup->fields, sizeof setup->fields, state));
    require(io_write_at(fd, &setup->has_block, sizeof setup->has_block,
                        state + offsetof(struct snapshot_header, has_block)));
    require(io_write_at(fd, runs.data, runs.size, state + snapshot_state_size(CPUS)));
    mark_pages(fd, SAVE_ALIGNMENT, setup->length % (2 * RAM_SIZE), 100);
    return fd;
}

static int save_again(struct machine *machine)
{
    struct error error;
    uint64_t size, written;
    autoclose int pagemap = open("/proc/self/pagemap", O_RDONLY);
    int fd = scratch_file("", 0);
    require(
        save_survey(machine->save, machine->snapshot, &machine->memory, pagemap, &size, &error));
    require(save_write(machine->save, machine->snapshot, &machine->memory, fd));
    require(io_size(fd, &written) && written == size && size <= monitor_snapshot_bound(RAM_SIZE));
    return fd;
}

void fuzz_one(struct input input)
{
    static struct machine first, second;
    struct setup setup;
    input_copy(&input, &setup, sizeof setup);
    autoclose int fd = write_save(&setup, input);
    autoclose int base = scratch_file("", 0);
    mark_pages(base, SNAPSHOT_BLOCKS, setup.base_length % (2 * RAM_SIZE), 0);
    if (!load(&first, fd, base))
        return;

    /* Some of these write a zero, over a mark or over nothing. */
    for (uint64_t i = 0; i < setup.writes % PAGES; i++)
        first.memory.ram[i * setup.stride % PAGES * PAGE] = (uint8_t)(i % 31);
    autoclose int again = save_again(&first);
    require(load(&second, again, base));
    for (uint64_t at = 0; at < RAM_SIZE; at += PAGE)
        require(first.memory.ram[at] == second.memory.ram[at]);
}

static void save_seed(uint32_t blocks, uint32_t run_count, uint16_t writes, uint16_t stride)
{
    const struct save_run runs[] = {{0, PAGE}, {500 * PAGE, 70 * PAGE}, {RAM_SIZE - PAGE, PAGE}};
    uint32_t base_length = blocks ? SNAPSHOT_BLOCKS + __builtin_popcount(blocks) * HUGE_PAGE : 0;
    const struct snapshot_header header = {SNAPSHOT_MAGIC, base_length, RAM_SIZE, HUGE_PAGE, CPUS};
    struct setup setup = {{SAVE_MAGIC, SAVE_VERSION, ARCH_ELF_MACHINE,
                           (uint32_t)snapshot_state_size(CPUS), run_count},
                          .has_block = blocks,
                          SAVE_ALIGNMENT + 72 * PAGE,
                          base_length,
                          writes,
                          stride};
    memcpy(setup.fields, &header, sizeof setup.fields);
    struct buffer seed = {0};
    buffer_append(&seed, &setup, sizeof setup);
    buffer_append(&seed, runs, run_count * sizeof *runs);
    fuzz_save(&seed);
}

void fuzz_seeds(void)
{
    save_seed(0, 0, 40, 1);
    save_seed(0x001, 1, 200, 61);
    save_seed(0x8b3, 3, 7, 900);
    save_seed(0xfff, 3, 1200, 5); /* more runs than a save may have */
}
