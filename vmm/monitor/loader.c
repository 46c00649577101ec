#include "monitor/loader.h"

#include <zstd.h>

#include "base/file/io.h"
#include "monitor/arch.h"

#define MAX_INITRAMFS (64 * MIB)

/* Unpacking here spares the guest a decompressor, and the time that it would take. */
static bool load_initramfs(struct loaded *loaded, const struct memory *memory, int fd,
                           struct error *error)
{
    uint64_t size;
    if (!io_size(fd, &size) || size > MAX_INITRAMFS)
        return fail_as(error, ERROR_IMAGE, "the initramfs is not a file of a sensible size");
    autofree void *packed = must(malloc(size + 1));
    if (!io_read_at(fd, packed, size, 0))
        return fail_errno(error, "cannot read the initramfs");

    /* A block device pads the file to whole sectors. */
    size_t frame_size = ZSTD_findFrameCompressedSize(packed, size);
    loaded->initramfs_size = ZSTD_getFrameContentSize(packed, size);
    if (ZSTD_isError(frame_size) || loaded->initramfs_size > MAX_INITRAMFS)
        return fail_as(error, ERROR_IMAGE, "the initramfs is damaged: reinstall mvbox");
    void *target = memory_span(memory, loaded->initramfs, loaded->initramfs_size);
    if (!target)
        return fail_as(error, ERROR_IMAGE, "the kernel does not fit in memory: raise --memory");
    if (ZSTD_isError(ZSTD_decompress(target, loaded->initramfs_size, packed, frame_size)))
        return fail_as(error, ERROR_IMAGE, "the initramfs is damaged: reinstall mvbox");
    return true;
}

bool loader_load(struct loaded *loaded, const struct memory *memory, int kernel, int initramfs,
                 struct error *error)
{
    uint64_t end;
    if (!arch_load_kernel(memory, kernel, &loaded->entry, &end, error))
        return false;
    loaded->initramfs = align_up(end, HUGE_PAGE);
    return load_initramfs(loaded, memory, initramfs, error);
}
