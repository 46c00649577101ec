/* The x86-64 board: KVM's local APICs, the processors as firmware would leave
 * them, and a serial port that only sends. */
#include <cpuid.h>
#include <libfdt.h>

#include "monitor/fdt.h"
#include "monitor/x86/cpuid.h"

/* Four pages of the hole that KVM needs on Intel, to run a vCPU that has paging off. */
#define IDENTITY_MAP_ADDRESS 0xfffbc000
#define TSS_ADDRESS 0xfffbd000UL

/* Linux 5.18 added these. */
#ifndef KVM_CAP_PMU_CAPABILITY
#define KVM_CAP_PMU_CAPABILITY 212
#define KVM_PMU_CAP_DISABLE 1
#define KVM_CAP_DISABLE_QUIRKS2 213
#endif

#define MSR_ARCH_CAPABILITIES 0x10a
#define MSR_MISC_ENABLE 0x1a0
#define MISC_FAST_STRINGS_NO_BTS_NO_PEBS 0x1801
#define MSR_MTRR_DEFAULT_TYPE 0x2ff
#define MTRR_ENABLED_WRITE_BACK 0x806

#define SERIAL_DATA 0x3f8
#define SERIAL_LINE_STATUS 0x3fd
#define SERIAL_READY_TO_SEND 0x60

const struct kvm_need arch_kvm_needs[] = {
    {KVM_CAP_SPLIT_IRQCHIP, "local APICs without an I/O APIC"},
    {KVM_CAP_SIGNAL_MSI, "message-signalled interrupts"},
    {KVM_CAP_TSC_DEADLINE_TIMER, "the TSC deadline timer"},
    {0},
};

unsigned arch_address_bits(int system)
{
    (void)system;
    unsigned sizes, unused;
    __cpuid(0x80000008, sizes, unused, unused, unused);
    return sizes & 0xff;
}

/* On AMD, KVM gives a guest four performance counters whatever CPUID says. */
static bool disable_pmu(const struct kvm *kvm, struct error *error)
{
    const struct kvm_enable_cap disable = {KVM_CAP_PMU_CAPABILITY, .args = {KVM_PMU_CAP_DISABLE}};
    if (ioctl(kvm->system, KVM_CHECK_EXTENSION, KVM_CAP_PMU_CAPABILITY) > 0)
        return kvm_call(kvm->vm, KVM_ENABLE_CAP, &disable, error);
    /* KVM also lacks that capability if it has no counters to give. Another one of the same release
     * tells that case from an older KVM, whose counters can only be kept from counting. */
    const struct kvm_pmu_event_filter no_events = {.action = KVM_PMU_EVENT_ALLOW};
    return ioctl(kvm->system, KVM_CHECK_EXTENSION, KVM_CAP_DISABLE_QUIRKS2) > 0 ||
           kvm_call(kvm->vm, KVM_SET_PMU_EVENT_FILTER, &no_events, error);
}

bool arch_create_vm(const struct kvm *kvm, struct error *error)
{
    uint64_t identity_map = IDENTITY_MAP_ADDRESS;
    /* KVM emulates only the local APICs; ioapic.c says why. */
    const struct kvm_enable_cap split_irqchip = {KVM_CAP_SPLIT_IRQCHIP};
    return kvm_call(kvm->vm, KVM_SET_IDENTITY_MAP_ADDR, &identity_map, error) &&
           kvm_call(kvm->vm, KVM_SET_TSS_ADDR, TSS_ADDRESS, error) &&
           kvm_call(kvm->vm, KVM_ENABLE_CAP, &split_irqchip, error) && disable_pmu(kvm, error);
}

bool arch_setup_cpus(struct arch_model *model, const struct kvm *kvm, struct error *error)
{
    if (!cpuid_build(model, kvm->system, kvm->cpu_count, error))
        return false;

    /* KVM_GET_MSRS on /dev/kvm gives the value that KVM can offer a guest. Some hosts have none. */
    struct {
        uint32_t count, padding;
        struct kvm_msr_entry entries[3];
    } msrs = {.count = 1, .entries = {{.index = MSR_ARCH_CAPABILITIES}}};
    const struct kvm_cpuid_entry2 *features = cpuid_find(model, 0x7);
    bool has_capabilities =
        features && (features->edx & BIT(29)) && ioctl(kvm->system, KVM_GET_MSRS, &msrs) == 1;
    model->capabilities = msrs.entries[0].data;

    msrs.count = has_capabilities;
    /* While the MTRRs are off, a guest with PAT on AMD maps the image uncached. */
    msrs.entries[msrs.count++] =
        (struct kvm_msr_entry){.index = MSR_MTRR_DEFAULT_TYPE, .data = MTRR_ENABLED_WRITE_BACK};
    /* Without this bit, Linux on Intel avoids REP MOVS. */
    msrs.entries[msrs.count++] =
        (struct kvm_msr_entry){.index = MSR_MISC_ENABLE, .data = MISC_FAST_STRINGS_NO_BTS_NO_PEBS};

    /* XCR0 starts as Linux will set it. QEMU's emulated SVM does not tell KVM of an XSETBV,
     * and the guest would then go without AVX. */
    const struct kvm_cpuid_entry2 *xstate = cpuid_find(model, 0xd);
    const struct kvm_xcrs xcrs = {.nr_xcrs = 1, .xcrs = {{.value = xstate ? xstate->eax : 0}}};

    for (unsigned i = 0; i < kvm->cpu_count; i++) {
        if (!cpuid_apply(model, kvm->cpus[i].fd, i, error))
            return false;
        if (ioctl(kvm->cpus[i].fd, KVM_SET_MSRS, &msrs) != (int)msrs.count)
            return fail(error, "KVM refused the initial MSRs of vCPU %u", i);
        if (xcrs.xcrs[0].value && !kvm_call(kvm->cpus[i].fd, KVM_SET_XCRS, &xcrs, error))
            return false;
    }
    return true;
}

/* The bindings are those that arch/x86/kernel/devicetree.c reads. */
int arch_describe(void *fdt, unsigned cpus)
{
    int status = fdt_begin_cpus(fdt);
    for (unsigned id = 0; id < cpus; id++) {
        status |= fdt_begin_cpu(fdt, id);
        status |= fdt_end_node(fdt);
    }
    status |= fdt_end_node(fdt);

    status |= fdt_begin_device(fdt, "lapic", "intel,ce4100-lapic", X86_LAPIC_ADDRESS, PAGE);
    status |= fdt_property(fdt, "intel,virtual-wire-mode", "", 0);
    status |= fdt_end_node(fdt);

    status |= fdt_begin_device(fdt, "ioapic", "intel,ce4100-ioapic", X86_IOAPIC_ADDRESS, PAGE);
    status |= fdt_property(fdt, "interrupt-controller", "", 0);
    status |= fdt_property_u32(fdt, "#interrupt-cells", 2);
    status |= fdt_property_u32(fdt, "phandle", FDT_INTERRUPTS);
    return status | fdt_end_node(fdt);
}

const char *arch_serial(struct kvm_run *run, size_t *size)
{
    if (run->exit_reason != KVM_EXIT_IO)
        return NULL;
    char *data = (char *)run + run->io.data_offset;
    size_t length = (size_t)run->io.size * run->io.count;
    if (run->io.direction == KVM_EXIT_IO_IN)
        memset(data, run->io.port == SERIAL_LINE_STATUS ? SERIAL_READY_TO_SEND : 0xff, length);
    *size = run->io.direction == KVM_EXIT_IO_OUT && run->io.port == SERIAL_DATA ? length : 0;
    return data;
}

bool arch_exit(const struct kvm_cpu *cpu, const struct memory *memory, struct error *error)
{
    (void)memory;
    return kvm_refuse_exit(cpu, error);
}
