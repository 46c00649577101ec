/* Linux's boot protocol for arm64 (Documentation/arch/arm64/booting.rst): an Image, entered at
 * its start with the MMU off and the address of the device tree in x0.
 *
 * The protocol wants the kernel cleaned from the data cache, and absent from the instruction cache.
 * KVM sees to both, so the monitor does no cache upkeep. It cleans a page as it maps it into the
 * guest (stage2_map_walker_try_leaf), and invalidates the instruction cache before the guest may
 * execute that page (kvm_pgtable_stage2_relax_perms). Both are left out only on a processor that
 * needs neither (FWB, DIC). No page is mapped before a vCPU runs, and after that the monitor writes
 * only to the device's buffers. The pages of a snapshot or a save are mapped in the same way, and
 * again when the host copies one on a write. */
#include <libfdt.h>

#include "base/file/io.h"
#include "monitor/arch.h"
#include "monitor/arm64/registers.h"
#include "monitor/fdt.h"

#define IMAGE_MAGIC 0x644d5241 /* "ARM\x64" */
#define IMAGE_BIG_ENDIAN BIT(0)
#define TREE_CAPACITY (16 * KIB)
#define TEXT(macro) QUOTE(macro)
#define QUOTE(words) #words

struct image_header {
    uint32_t code[2];
    uint64_t text_offset, image_size, flags, reserved[3];
    uint32_t magic, pe_header;
};

#define SERIAL TEXT(ARM64_SERIAL_ADDRESS)

/* Each character of the log costs three VM exits, and earlycon acts as it is read. */
#define COMMAND_LINE(level)                                                                        \
    "loglevel=" #level " earlycon=pl011,mmio32," SERIAL " keep_bootcon"                            \
    " panic=-1"                 /* a panic ends the VM, by PSCI */                                 \
    " swiotlb=noforce"          /* no device needs bounce buffers */                               \
    " rodata=on"                /* map RAM and the image in blocks, as on x86-64 */                \
    " rcupdate.rcu_expedited=1" /* do not wait ticks for a grace period */

bool arch_load_kernel(const struct memory *memory, int kernel, uint64_t *entry, uint64_t *end,
                      struct error *error)
{
    struct image_header header;
    uint64_t file_size;
    if (!io_size(kernel, &file_size) || !io_read_at(kernel, &header, sizeof header, 0) ||
        header.magic != IMAGE_MAGIC || (header.flags & IMAGE_BIG_ENDIAN))
        return fail_as(error, ERROR_IMAGE,
                       "the kernel is not an uncompressed Image for arm64: give the file "
                       "arch/arm64/boot/Image of its build");
    if (header.text_offset >= HUGE_PAGE || header.image_size < sizeof header)
        return fail_as(error, ERROR_IMAGE, "the kernel's header has an impossible size or offset");

    *entry = ARM64_KERNEL_ADDRESS + header.text_offset;
    void *target = memory_span(memory, *entry, header.image_size);
    if (!target)
        return fail_as(error, ERROR_IMAGE, "the kernel does not fit in memory: raise --memory");
    *end = *entry + header.image_size;
    /* image_size counts the zeroed data, which the file lacks. The file may end in a signature. */
    return io_read_at(kernel, target, MIN(file_size, header.image_size), 0) ||
           fail_errno_as(error, ERROR_IMAGE, "cannot read the kernel");
}

/* Adds what x86-64 passes outside the device tree: the RAM, the command line and the initramfs.
 * libfdt's errors are negative, and each call fails harmlessly on a node that is one. */
static int describe_boot(void *fdt, const struct memory *memory, const struct loaded *loaded,
                         bool verbose)
{
    uint64_t low = memory_low_size(memory);
    int status = fdt_open_into(fdt, fdt, TREE_CAPACITY);
    int ram = fdt_add_subnode(fdt, 0, "memory@0");
    status |= fdt_setprop_string(fdt, ram, "device_type", "memory");
    status |= fdt_appendprop_addrrange(fdt, 0, ram, "reg", 0, low);
    if (memory->size > low)
        status |=
            fdt_appendprop_addrrange(fdt, 0, ram, "reg", MEMORY_HIGH_START, memory->size - low);

    int chosen = fdt_add_subnode(fdt, 0, "chosen");
    status |=
        fdt_setprop_string(fdt, chosen, "bootargs", verbose ? COMMAND_LINE(8) : COMMAND_LINE(4));
    status |= fdt_setprop_u64(fdt, chosen, "linux,initrd-start", loaded->initramfs);
    status |= fdt_setprop_u64(fdt, chosen, "linux,initrd-end",
                              loaded->initramfs + loaded->initramfs_size);
    return status | fdt_pack(fdt);
}

bool arch_boot(const struct kvm *kvm, const struct memory *memory, const struct loaded *loaded,
               bool verbose, struct error *error)
{
    void *fdt = memory_span(memory, ARM64_TREE_ADDRESS, TREE_CAPACITY);
    if (!fdt_describe(fdt, TREE_CAPACITY, memory, kvm->cpu_count, error))
        return false;
    if (describe_boot(fdt, memory, loaded, verbose) < 0)
        return fail(error, "the device tree has no room for the kernel's command line");
    /* A vCPU that has just been reset is at EL1, with its interrupts masked. */
    int cpu = kvm->cpus[0].fd;
    return (register_set(cpu, CORE_REGISTER(pc), &loaded->entry) &&
            register_set(cpu, CORE_REGISTER(regs[0]), &(uint64_t){ARM64_TREE_ADDRESS})) ||
           fail_errno(error, "KVM refused the first vCPU's registers");
}
