/* Linux's 64-bit boot protocol (Documentation/arch/x86/boot.rst): long mode, an identity
 * map, and the address of boot_params in RSI. */
#include <asm/bootparam.h>
#include <asm/e820.h>
#include <asm/processor-flags.h>
#include <stdio.h>
#include <string.h>

#include "monitor/arch.h"
#include "monitor/fdt.h"

#define BOOT_ADDRESS 0x10000
#define LOW_RAM_END 0x9fc00 /* where a PC's firmware begins */

#define PTE_PRESENT_WRITABLE 0x3
#define PTE_HUGE 0x80
#define EFER_LME BIT(8)
#define EFER_LMA BIT(10)

/* All that the kernel is handed, in one piece. */
struct boot {
    uint64_t pml4[512], pdpt[512], pd[512];
    struct boot_params params;
    uint64_t gdt[4];
    char command_line[480];
    _Alignas(8) uint8_t device_tree[2 * PAGE]; /* a setup_data */
};
#define ADDRESS_OF(field) (BOOT_ADDRESS + offsetof(struct boot, field))

static const char *const arguments[] = {
    "earlyprintk=serial,ttyS0,keep", /* the log */
    "panic=-1 reboot=t",             /* a panic ends the VM, by a triple fault */
    "tsc=reliable no_timer_check",   /* there is no other timer to compare with */
    "swiotlb=noforce",               /* no device needs bounce buffers, which take 64 MiB */
    "rcupdate.rcu_expedited=1",      /* do not wait ticks for a grace period */
};

static void write_command_line(struct boot *boot, bool verbose)
{
    /* Each character of the log costs two VM exits, and earlyprintk acts as it is read. */
    char *end = stpcpy(boot->command_line, verbose ? "loglevel=8" : "loglevel=4");
    for (size_t i = 0; i < COUNT(arguments); i++)
        end = stpcpy(stpcpy(end, " "), arguments[i]);
}

static void add_ram(struct boot_params *params, uint64_t start, uint64_t end)
{
    if (end > start)
        params->e820_table[params->e820_entries++] =
            (struct boot_e820_entry){start, end - start, E820_RAM};
}

static void write_params(struct boot *boot, const struct memory *memory,
                         const struct loaded *loaded)
{
    boot->params.hdr = (struct setup_header){
        .boot_flag = 0xaa55,
        .header = 0x53726448, /* "HdrS" */
        .version = 0x020c,
        .type_of_loader = 0xff,
        .loadflags = LOADED_HIGH,
        .cmd_line_ptr = ADDRESS_OF(command_line),
        .ramdisk_image = (uint32_t)loaded->initramfs,
        .ramdisk_size = (uint32_t)loaded->initramfs_size,
        .setup_data = ADDRESS_OF(device_tree),
    };
    uint64_t low = memory_low_size(memory);
    add_ram(&boot->params, 0, LOW_RAM_END);
    add_ram(&boot->params, MIB, low);
    add_ram(&boot->params, MEMORY_HIGH_START, MEMORY_HIGH_START + memory->size - low);
}

static void write_tables(struct boot *boot)
{
    boot->pml4[0] = ADDRESS_OF(pdpt) | PTE_PRESENT_WRITABLE;
    boot->pdpt[0] = ADDRESS_OF(pd) | PTE_PRESENT_WRITABLE;
    for (size_t i = 0; i < COUNT(boot->pd); i++)
        boot->pd[i] = i * HUGE_PAGE | PTE_HUGE | PTE_PRESENT_WRITABLE;
    boot->gdt[2] = 0x00af9b000000ffff; /* __BOOT_CS and __BOOT_DS, as below */
    boot->gdt[3] = 0x00cf93000000ffff;
}

/* VMX checks this state on entry (Intel SDM 3C, "Checks on Guest Segment Registers"):
 * types are marked accessed, limits agree with the granularity, and TR is a busy 64-bit TSS. */
static bool enter_long_mode(int cpu, uint64_t entry, struct error *error)
{
    const struct kvm_segment flat = {.limit = UINT32_MAX, .present = 1, .s = 1, .g = 1};
    struct kvm_segment code = flat, data = flat;
    code.selector = 0x10;
    code.type = 0xb;
    code.l = 1;
    data.selector = 0x18;
    data.type = 0x3;
    data.db = 1;

    struct kvm_sregs sregs;
    if (!kvm_call(cpu, KVM_GET_SREGS, &sregs, error))
        return false;
    sregs.cs = code;
    sregs.ds = sregs.es = sregs.fs = sregs.gs = sregs.ss = data;
    sregs.tr = (struct kvm_segment){.limit = 0x67, .type = 0xb, .present = 1};
    sregs.ldt = (struct kvm_segment){.unusable = 1};
    sregs.gdt = (struct kvm_dtable){.base = ADDRESS_OF(gdt), .limit = 4 * sizeof(uint64_t) - 1};
    sregs.idt = (struct kvm_dtable){0};
    sregs.cr0 = X86_CR0_PE | X86_CR0_MP | X86_CR0_ET | X86_CR0_NE | X86_CR0_PG;
    sregs.cr3 = ADDRESS_OF(pml4);
    sregs.cr4 = X86_CR4_PAE;
    sregs.efer = EFER_LME | EFER_LMA;

    struct kvm_regs regs = {
        .rip = entry, .rsi = ADDRESS_OF(params), .rsp = BOOT_ADDRESS, .rflags = X86_EFLAGS_FIXED};
    return kvm_call(cpu, KVM_SET_SREGS, &sregs, error) && kvm_call(cpu, KVM_SET_REGS, &regs, error);
}

bool arch_boot(const struct kvm *kvm, const struct memory *memory, const struct loaded *loaded,
               bool verbose, struct error *error)
{
    struct boot *boot = memory_span(memory, BOOT_ADDRESS, sizeof *boot);
    struct setup_data *tree = (struct setup_data *)boot->device_tree;
    tree->type = SETUP_DTB;
    tree->len = (uint32_t)fdt_describe(tree->data, sizeof boot->device_tree - sizeof *tree, memory,
                                       kvm->cpu_count, error);
    if (tree->len == 0)
        return false;
    write_command_line(boot, verbose);
    write_params(boot, memory, loaded);
    write_tables(boot);
    /* The other vCPUs wait for the first to start them. */
    return enter_long_mode(kvm->cpus[0].fd, loaded->entry, error);
}
