#include "monitor/snapshot.h"

#include <sys/mman.h>

#include "monitor/pagemap.h"

size_t snapshot_state_size(unsigned cpus)
{
    return sizeof(struct snapshot) + cpus * sizeof(struct arch_cpu_state);
}

struct snapshot *snapshot_new(const struct memory *memory, unsigned cpus)
{
    struct snapshot *snapshot = must(calloc(1, snapshot_state_size(cpus)));
    snapshot->header.magic = SNAPSHOT_MAGIC;
    snapshot->header.ram_size = memory->size;
    snapshot->header.image_size = memory->image_size;
    snapshot->header.cpus = cpus;
    return snapshot;
}

bool snapshot_load(struct snapshot *snapshot, int fd, const struct memory *memory, unsigned cpus,
                   struct error *error)
{
    if (!io_read_at(fd, snapshot, snapshot_state_size(cpus), 0))
        return fail_as(error, ERROR_SNAPSHOT, "the snapshot is damaged or cut short");
    return snapshot_map(&snapshot->header, fd, memory, cpus, error);
}

bool snapshot_map(const struct snapshot_header *header, int fd, const struct memory *memory,
                  unsigned cpus, struct error *error)
{
    uint64_t size = 0;
    if (header->magic != SNAPSHOT_MAGIC ||
        (header->file_size > 0 && (!io_size(fd, &size) || header->file_size > size)))
        return fail_as(error, ERROR_SNAPSHOT, "the snapshot is damaged or cut short");
    if (header->ram_size != memory->size || header->image_size != memory->image_size ||
        header->cpus != cpus)
        return fail_as(error, ERROR_SNAPSHOT, "the snapshot is of another machine");

    uint64_t offset = SNAPSHOT_BLOCKS;
    for (uint64_t block = 0, blocks = memory->size / HUGE_PAGE; block < blocks; block++) {
        uint64_t first = block;
        while (block < blocks && isset(header->has_block, block))
            block++;
        uint64_t length = (block - first) * HUGE_PAGE;
        if (length > 0 && !range_within(offset, length, header->file_size))
            return fail_as(error, ERROR_SNAPSHOT, "the snapshot lacks some of its memory");
        if (length > 0 &&
            mmap(memory->ram + first * HUGE_PAGE, length, PROT_READ | PROT_WRITE,
                 MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE, fd, (off_t)offset) == MAP_FAILED)
            return fail_errno(error, "cannot map the snapshot");
        offset += length;
    }
    return true;
}

/* Pages that the guest never touched are not read, since faulting them all in would take seconds.
 */
static bool holds_data(const uint8_t *page, uint64_t entry)
{
    return (entry & (PAGEMAP_PRESENT | PAGEMAP_SWAPPED)) && !page_is_zero(page);
}

/* Leaves holes for the pages of zeros. */
static bool save_block(int fd, const uint8_t *block, uint64_t offset, int pagemap, bool *saved)
{
    uint64_t entries[BLOCK_PAGES];
    if (!pagemap_read(pagemap, block, entries))
        return false;
    *saved = false;
    for (size_t page = 0; page < BLOCK_PAGES; page++) {
        size_t first = page;
        while (page < BLOCK_PAGES && holds_data(block + page * PAGE, entries[page]))
            page++;
        if (!io_write_at(fd, block + first * PAGE, (page - first) * PAGE, offset + first * PAGE))
            return false;
        *saved |= page > first;
    }
    return true;
}

bool snapshot_save(struct snapshot *snapshot, int fd, const struct memory *memory, int pagemap,
                   struct error *error)
{
    struct snapshot_header *header = &snapshot->header;
    header->file_size = SNAPSHOT_BLOCKS;

    for (uint64_t block = 0; block < memory->size / HUGE_PAGE; block++) {
        bool saved;
        if (!save_block(fd, memory->ram + block * HUGE_PAGE, header->file_size, pagemap, &saved))
            return fail_errno(error, "cannot write the snapshot");
        if (saved) {
            setbit(header->has_block, block);
            header->file_size += HUGE_PAGE;
        }
    }
    return snapshot_save_state(snapshot, fd, error);
}

bool snapshot_save_state(const struct snapshot *snapshot, int fd, struct error *error)
{
    /* The file is synced before it gets its name, so that a crash of the host leaves no torn one.
     */
    if (!io_write_at(fd, snapshot, snapshot_state_size(snapshot->header.cpus), 0) ||
        fdatasync(fd) < 0)
        return fail_errno(error, "cannot write the snapshot");
    return true;
}
