/* Loads an x86-64 kernel, which is an ELF file. */
#include <string.h>

#include "base/file/io.h"
#include "monitor/arch.h"

static bool load_segment(const struct memory *memory, int kernel, const Elf64_Phdr *segment,
                         struct error *error)
{
    if (segment->p_filesz > segment->p_memsz || segment->p_paddr < ARCH_KERNEL_START ||
        !range_within(segment->p_paddr, segment->p_memsz, ARCH_KERNEL_END))
        return fail_as(error, ERROR_IMAGE, "the kernel has a segment at an impossible address");
    void *target = memory_span(memory, segment->p_paddr, segment->p_memsz);
    if (!target)
        return fail_as(error, ERROR_IMAGE, "the kernel does not fit in memory: raise --memory");
    if (!io_read_at(kernel, target, segment->p_filesz, segment->p_offset))
        return fail_errno_as(error, ERROR_IMAGE, "cannot read the kernel; is it cut short?");
    return true;
}

bool arch_load_kernel(const struct memory *memory, int kernel, uint64_t *entry, uint64_t *end,
                      struct error *error)
{
    Elf64_Ehdr header;
    if (!io_read_at(kernel, &header, sizeof header, 0) ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_ident[EI_CLASS] != ELFCLASS64 ||
        header.e_machine != ARCH_ELF_MACHINE || header.e_type != ET_EXEC ||
        header.e_phentsize != sizeof(Elf64_Phdr))
        return fail_as(error, ERROR_IMAGE,
                       "the kernel is not an uncompressed vmlinux for this processor; Linux's "
                       "scripts/extract-vmlinux gets one out of a bzImage");

    *end = 0;
    for (unsigned i = 0; i < header.e_phnum; i++) {
        Elf64_Phdr segment;
        if (!io_read_at(kernel, &segment, sizeof segment, header.e_phoff + i * sizeof segment))
            return fail_errno_as(error, ERROR_IMAGE, "cannot read the kernel; is it cut short?");
        if (segment.p_type != PT_LOAD || segment.p_memsz == 0)
            continue;
        if (!load_segment(memory, kernel, &segment, error))
            return false;
        *end = MAX(*end, segment.p_paddr + segment.p_memsz);
    }
    *entry = header.e_entry;
    if (*entry < ARCH_KERNEL_START || *entry >= *end)
        return fail_as(error, ERROR_IMAGE, "the kernel's entry point is outside the kernel");
    return true;
}
