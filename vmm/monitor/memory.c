#include "monitor/memory.h"

#include <string.h>
#include <sys/mman.h>

#include "base/file/io.h"
#include "proto/monitor.h"

/* Zeroed memory that can be mapped to the guest in huge pages, with an inaccessible
 * margin on both sides. */
static uint8_t *reserve(uint64_t size, int protection)
{
    uint8_t *area = mmap(NULL, size + 2 * HUGE_PAGE, PROT_NONE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (area == MAP_FAILED)
        return NULL;
    uint8_t *start = area + (HUGE_PAGE - (uintptr_t)area % HUGE_PAGE);
    if (mprotect(start, size, protection) < 0)
        return NULL;
    /* Where pages have 16 or 64 KiB, a huge one has 32 or 512 MiB: too much to spend on one touch.
     * Both calls fail only on a host that has no huge pages, or no merging of equal pages. */
    madvise(start, size, getpagesize() == PAGE ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
    madvise(start, size, MADV_UNMERGEABLE);
    return start;
}

static bool map_image(struct memory *memory, int fd, uint64_t size, bool private)
{
    memory->image = reserve(memory->image_size, private ? PROT_READ | PROT_WRITE : PROT_READ);
    if (!memory->image)
        return false;
    if (!private)
        return mmap(memory->image, size, PROT_READ, MAP_SHARED | MAP_FIXED, fd, 0) != MAP_FAILED;
    return madvise(memory->image, memory->image_size, MADV_POPULATE_WRITE) == 0 &&
           io_read_at(fd, memory->image, size, 0) &&
           mprotect(memory->image, memory->image_size, PROT_READ) == 0;
}

static bool map_disk(struct memory *memory, int fd)
{
    memory->disk = reserve(memory->disk_size, PROT_NONE);
    return memory->disk && mmap(memory->disk, memory->disk_size, PROT_READ | PROT_WRITE,
                                MAP_SHARED | MAP_FIXED, fd, 0) != MAP_FAILED;
}

bool memory_create(struct memory *memory, uint64_t size, int image, int disk, bool private,
                   struct error *error)
{
    uint64_t image_size, disk_size = 0;
    if (!io_size(image, &image_size))
        return fail_errno(error, "cannot find the size of the image");
    if (image_size == 0 || image_size > MONITOR_MAX_IMAGE)
        return fail_as(error, ERROR_IMAGE, "the image is empty, or too large to map");
    if (disk >= 0 && (!io_size(disk, &disk_size) || disk_size == 0 || disk_size % HUGE_PAGE ||
                      disk_size > MONITOR_MAX_DISK))
        return fail(error, "the disk has a size that cannot be mapped");

    memory->private = private;
    memory->changed = NULL;
    memory->size = monitor_ram_size(size, image_size + disk_size);
    memory->image_size = align_up(image_size, HUGE_PAGE);
    memory->image_address = align_up(MAX(memory_address(memory->size), MEMORY_HIGH_START), GIB);
    memory->disk = NULL;
    memory->disk_size = disk_size;
    memory->disk_address = align_up(memory->image_address + memory->image_size, GIB);

    /* A private guest's RAM is populated, because a page that has only been read is the host's zero
     * page, which all processes share. */
    memory->ram = reserve(memory->size, PROT_READ | PROT_WRITE);
    if (!memory->ram || (private && madvise(memory->ram, memory->size, MADV_POPULATE_WRITE) < 0))
        return fail_errno(error, "cannot allocate the guest's memory; try a smaller --memory");
    if (!map_image(memory, image, image_size, private))
        return fail_errno(error, "cannot map the image");
    return disk < 0 || map_disk(memory, disk) || fail_errno(error, "cannot map the disk");
}

bool memory_fits(const struct memory *memory, unsigned bits, struct error *error)
{
    return range_within(memory->disk_address, memory->disk_size, UINT64_C(1) << MIN(bits, 63)) ||
           fail_as(error, ERROR_IMAGE,
                   "the guest's memory, image and disk do not fit in this processor's %u address "
                   "bits: use a smaller image, or less --memory or --disk",
                   bits);
}

void *memory_span(const struct memory *memory, uint64_t gpa, uint64_t len)
{
    uint64_t low = memory_low_size(memory);
    if (gpa < low && range_within(gpa, len, low))
        return memory->ram + gpa;
    uint64_t offset = gpa - MEMORY_HIGH_START;
    if (gpa >= MEMORY_HIGH_START && offset < memory->size - low &&
        range_within(offset, len, memory->size - low))
        return memory->ram + low + offset;
    return NULL;
}

bool memory_release(const struct memory *memory, uint32_t block, struct error *error)
{
    const uint64_t size = UINT64_C(1) << MVBOX_FREE_BLOCK_SHIFT;
    uint8_t *start = memory_span(memory, block * size, size);
    if (!start)
        return fail_as(error, ERROR_GUEST, "the guest freed a block that lies outside RAM");
    /* Reading a dropped page would map the zero page, which all processes share. */
    if (memory->private)
        return fail_as(error, ERROR_GUEST, "the guest freed memory, which a private VM may not");
    /* What a free block holds need not be saved again. */
    if (memory->changed)
        memset(memory->changed + (start - memory->ram) / PAGE / 8, 0, size / PAGE / 8);
    return madvise(start, size, MADV_DONTNEED) == 0 ||
           fail_errno(error, "cannot release memory that the guest has freed");
}
