#include "monitor/save.h"

#include <sys/mman.h>

#include "monitor/pagemap.h"

#define FIRST_GAP 4 /* pages; runs that are closer than this are always joined */

#define damaged(error, what) fail_as(error, ERROR_SNAPSHOT, "the save is damaged: " what)

_Static_assert(sizeof(struct vsock_state) == 176 && SNAPSHOT_MAX_BLOCKS / 8 == 1156,
               "stored saves have this layout: see save.h");

struct save *save_new(const struct memory *memory)
{
    struct save *save = must(calloc(1, sizeof *save));
    save->changed = must(calloc(1, memory->size / PAGE / 8 + 1));
    return save;
}

static uint64_t tables_size(const struct save *save, unsigned cpus)
{
    return sizeof(struct save_header) + snapshot_state_size(cpus) +
           save->run_count * sizeof *save->runs;
}

static bool read_tables(struct save *save, struct snapshot *snapshot, int fd, unsigned cpus,
                        struct error *error)
{
    struct save_header header;
    if (!io_read_at(fd, &header, sizeof header, 0) || header.magic != SAVE_MAGIC)
        return damaged(error, "it does not begin as one does");
    if (header.architecture != ARCH_ELF_MACHINE)
        return fail_as(error, ERROR_SNAPSHOT, "the save is from another architecture");
    if (header.version != SAVE_VERSION)
        return fail_as(error, ERROR_SNAPSHOT, "the save is from a later mvbox");
    if (header.state_size != snapshot_state_size(cpus) || header.run_count > SAVE_MAX_RUNS)
        return damaged(error, "its tables have impossible sizes");
    save->run_count = header.run_count;
    return (io_read_at(fd, snapshot, header.state_size, sizeof header) &&
            io_read_at(fd, save->runs, save->run_count * sizeof *save->runs,
                       sizeof header + header.state_size)) ||
           damaged(error, "its tables are cut short");
}

static bool map_runs(struct save *save, int fd, const struct memory *memory, unsigned cpus,
                     struct error *error)
{
    uint64_t file_size = 0, end = 0, at = align_up(tables_size(save, cpus), SAVE_ALIGNMENT);
    io_size(fd, &file_size);
    for (const struct save_run *run = save->runs; run < save->runs + save->run_count; run++) {
        if (run->offset < end || run->size == 0 ||
            !range_within(run->offset, run->size, memory->size))
            return damaged(error, "its memory lies outside the machine's");
        if ((run->offset | run->size) % (uint64_t)getpagesize())
            return fail_as(error, ERROR_SNAPSHOT, "the save is from a host with smaller pages");
        if (!range_within(at, run->size, file_size))
            return damaged(error, "it lacks some of its memory");
        if (mmap(memory->ram + run->offset, run->size, PROT_READ | PROT_WRITE,
                 MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE, fd, (off_t)at) == MAP_FAILED)
            return fail_errno(error, "cannot map the save");
        at += run->size;
        end = run->offset + run->size;
        /* These pages belong to a file, so the next survey could not tell them from the snapshot's.
         */
        for (uint64_t page = run->offset / PAGE; page < end / PAGE; page++)
            setbit(save->changed, page);
    }
    return true;
}

bool save_load(struct save *save, struct snapshot *snapshot, int fd, int base,
               const struct memory *memory, unsigned cpus, struct error *error)
{
    return read_tables(save, snapshot, fd, cpus, error) &&
           snapshot_map(&snapshot->header, base, memory, cpus, error) &&
           map_runs(save, fd, memory, cpus, error);
}

/* A page that has been written is a private copy, and no longer a file's. Where the snapshot has no
 * block, a page of zeros is no change. */
static bool survey_block(struct save *save, const uint8_t *ram, uint64_t block, bool in_snapshot,
                         int pagemap)
{
    uint64_t entries[BLOCK_PAGES];
    if (!pagemap_read(pagemap, ram + block * HUGE_PAGE, entries))
        return false;
    for (uint64_t i = 0, page = block * BLOCK_PAGES; i < BLOCK_PAGES; i++, page++)
        if ((entries[i] & (PAGEMAP_PRESENT | PAGEMAP_SWAPPED)) && !(entries[i] & PAGEMAP_FILE) &&
            (in_snapshot || !page_is_zero(ram + page * PAGE)))
            setbit(save->changed, page);
    return true;
}

/* Joins changed pages that are less than `gap` pages apart. False if that gives too many runs. A
 * run will be mapped, so it is made of the host's whole pages. */
static bool gather_runs(struct save *save, uint64_t pages, uint64_t gap)
{
    const uint64_t host_page = (uint64_t)getpagesize();
    struct save_run *last = NULL;
    save->run_count = 0;
    for (uint64_t page = 0; page < pages; page++) {
        if (!save->changed[page / 8])
            page |= 7;
        if (!isset(save->changed, page))
            continue;
        uint64_t start = page * PAGE & ~(host_page - 1);
        if (!last || start >= last->offset + last->size + gap * PAGE) {
            if (save->run_count == SAVE_MAX_RUNS)
                return false;
            last = &save->runs[save->run_count++];
            last->offset = start;
        }
        last->size = start + host_page - last->offset;
    }
    return true;
}

bool save_survey(struct save *save, const struct snapshot *snapshot, const struct memory *memory,
                 int pagemap, uint64_t *size, struct error *error)
{
    for (uint64_t block = 0; block < memory->size / HUGE_PAGE; block++)
        if (!survey_block(save, memory->ram, block, isset(snapshot->header.has_block, block),
                          pagemap))
            return fail_errno(error, "cannot find the pages that have changed");
    for (uint64_t gap = FIRST_GAP; !gather_runs(save, memory->size / PAGE, gap);)
        gap *= 2;
    *size = align_up(tables_size(save, snapshot->header.cpus), SAVE_ALIGNMENT);
    for (uint32_t i = 0; i < save->run_count; i++)
        *size += save->runs[i].size;
    return true;
}

bool save_write(const struct save *save, const struct snapshot *snapshot,
                const struct memory *memory, int stream)
{
    static uint8_t padding[SAVE_ALIGNMENT];
    unsigned cpus = snapshot->header.cpus;
    const struct save_header header = {SAVE_MAGIC, SAVE_VERSION, ARCH_ELF_MACHINE,
                                       (uint32_t)snapshot_state_size(cpus), save->run_count};
    bool written = io_write_all(stream, &header, sizeof header) &&
                   io_write_all(stream, snapshot, header.state_size) &&
                   io_write_all(stream, save->runs, save->run_count * sizeof *save->runs) &&
                   io_write_all(stream, padding, -tables_size(save, cpus) % SAVE_ALIGNMENT);
    for (uint32_t i = 0; written && i < save->run_count; i++)
        written = io_write_all(stream, memory->ram + save->runs[i].offset, save->runs[i].size);
    return written;
}
