/* The arm64 board: processors that PSCI starts, their timers, and a serial port that only sends.
 * KVM emulates all but that port. */
#include <libfdt.h>

#include "base/arch.h"
#include "monitor/arch.h"
#include "monitor/arm64/gic.h"
#include "monitor/arm64/registers.h"
#include "monitor/fdt.h"

/* In the binding arm,gic-v3: an interrupt of each processor's own, while its level is high. */
#define PRIVATE_INTERRUPT(number) cpu_to_fdt32(1), cpu_to_fdt32(number), cpu_to_fdt32(4)

/* A bit of a data abort's syndrome (Arm ARM, "ESR_EL2"). */
#define SYNDROME_CACHE_UPKEEP BIT(8)
#define INSTRUCTION_SIZE 4

const struct kvm_need arch_kvm_needs[] = {
    {KVM_CAP_ARM_PSCI_0_2, "PSCI, which starts the other vCPUs"},
    {KVM_CAP_IRQCHIP, "an interrupt controller"},
    {KVM_CAP_ARM_NISV_TO_USER, "exits for accesses that it cannot decode"},
    {KVM_CAP_VCPU_EVENTS, "saving a pending exception"},
    {0},
};

static const struct syscall_rule running[] = {
    KVM_RULE(KVM_IRQ_LINE, "interrupt the guest"),
    KVM_RULE(KVM_GET_ONE_REG, "step over cache upkeep on the image"),
    KVM_RULE(KVM_SET_ONE_REG, "the same"),
};
const struct syscall_table arch_running_calls = {running, COUNT(running)};

unsigned arch_address_bits(int system)
{
    return KVM_VM_TYPE_ARM_IPA_SIZE(arch_vm_type(system));
}

bool arch_create_vm(const struct kvm *kvm, struct error *error)
{
    const struct kvm_enable_cap undecoded_accesses = {KVM_CAP_ARM_NISV_TO_USER};
    return kvm_call(kvm->vm, KVM_ENABLE_CAP, &undecoded_accesses, error);
}

bool arch_setup_cpus(struct arch_model *model, const struct kvm *kvm, struct error *error)
{
    struct kvm_vcpu_init init;
    if (!kvm_call(kvm->vm, KVM_ARM_PREFERRED_TARGET, &init, error))
        return false;
    for (unsigned i = 0; i < kvm->cpu_count; i++) {
        /* A PMU, SVE and pointer authentication would each have to be asked for here. The other
         * vCPUs wait for the first to start them. */
        init.features[0] = BIT(KVM_ARM_VCPU_PSCI_0_2) | (i > 0 ? BIT(KVM_ARM_VCPU_POWER_OFF) : 0);
        if (!kvm_call(kvm->cpus[i].fd, KVM_ARM_VCPU_INIT, &init, error))
            return false;
    }
    return gic_create(&model->gic, kvm, error);
}

static int describe_cpus(void *fdt, unsigned cpus)
{
    int status = fdt_begin_cpus(fdt);
    for (unsigned id = 0; id < cpus; id++) {
        /* KVM makes the number of each of the first 16 vCPUs its MPIDR. */
        status |= fdt_begin_cpu(fdt, id);
        status |= fdt_property_string(fdt, "compatible", "arm,armv8");
        status |= fdt_property_string(fdt, "enable-method", "psci");
        status |= fdt_end_node(fdt);
    }
    status |= fdt_end_node(fdt);

    status |= fdt_begin_node(fdt, "psci");
    status |= fdt_property_string(fdt, "compatible", "arm,psci-0.2");
    status |= fdt_property_string(fdt, "method", "hvc");
    return status | fdt_end_node(fdt);
}

static int describe_timer(void *fdt)
{
    /* The secure, physical, virtual and hypervisor's timers, as KVM numbers them by default. */
    const fdt32_t interrupts[] = {PRIVATE_INTERRUPT(13), PRIVATE_INTERRUPT(14),
                                  PRIVATE_INTERRUPT(11), PRIVATE_INTERRUPT(10)};
    int status = fdt_begin_node(fdt, "timer");
    status |= fdt_property_string(fdt, "compatible", "arm,armv8-timer");
    status |= fdt_property_u32(fdt, "interrupt-parent", FDT_INTERRUPTS);
    status |= fdt_property(fdt, "interrupts", interrupts, sizeof interrupts);
    status |= fdt_property(fdt, "always-on", "", 0); /* or Linux would not stop its tick */
    return status | fdt_end_node(fdt);
}

int arch_describe(void *fdt, unsigned cpus)
{
    int status = describe_cpus(fdt, cpus);
    status |= describe_timer(fdt);
    return status | gic_describe(fdt, cpus);
}

/* Linux's early console for a PL011 writes each byte to the first register, and polls another for
 * flags that all mean "busy". */
const char *arch_serial(struct kvm_run *run, size_t *size)
{
    uint64_t offset = run->mmio.phys_addr - ARM64_SERIAL_ADDRESS;
    if (run->exit_reason != KVM_EXIT_MMIO || offset >= PAGE)
        return NULL;
    if (!run->mmio.is_write)
        memset(run->mmio.data, 0, sizeof run->mmio.data);
    *size = run->mmio.is_write && offset == 0;
    return (const char *)run->mmio.data;
}

static bool skip_instruction(int cpu, struct error *error)
{
    uint64_t pc = 0;
    return (register_get(cpu, CORE_REGISTER(pc), &pc) &&
            register_set(cpu, CORE_REGISTER(pc), &(uint64_t){pc + INSTRUCTION_SIZE})) ||
           fail_errno(error, "KVM refused to move the guest's program counter");
}

/* The processor reports cache upkeep as a write, so KVM refuses it on a page of the image that the
 * guest has not yet read (kvm_handle_guest_abort). There is nothing to do for such a page: the
 * image never changes, and KVM does the upkeep itself when it maps one
 * (stage2_map_walker_try_leaf). */
bool arch_exit(const struct kvm_cpu *cpu, const struct memory *memory, struct error *error)
{
    const struct kvm_run *run = cpu->run;
    if (run->exit_reason != KVM_EXIT_ARM_NISV)
        return kvm_refuse_exit(cpu, error);
    if (run->arm_nisv.esr_iss & SYNDROME_CACHE_UPKEEP)
        return skip_instruction(cpu->fd, error);
    if (run->arm_nisv.fault_ipa - memory->image_address < memory->image_size)
        return fail_as(error, ERROR_GUEST, MEMORY_IMAGE_WRITTEN);
    return fail_as(error, ERROR_GUEST,
                   "the guest reached outside its RAM with an instruction that KVM cannot decode");
}
