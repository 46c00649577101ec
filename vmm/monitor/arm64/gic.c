#include "monitor/arm64/gic.h"

#include <libfdt.h>

#include "monitor/fdt.h"

#define FIRST_SHARED 32 /* the interrupts below it are each processor's own */
#define INTERRUPTS 64   /* the fewest that KVM allows */

/* The offsets of the registers (Arm IHI 0069, "The GIC Distributor register map"). Each
 * redistributor has the same ones, for its own interrupts, in its second frame. */
#define GICD_CTLR 0x0000
#define GICD_IIDR 0x0008
#define IGROUPR 0x0080
#define ISENABLER 0x0100
#define ICENABLER 0x0180
#define ISPENDR 0x0200
#define ISACTIVER 0x0300
#define IPRIORITYR 0x0400
#define ICFGR 0x0c00
#define GICD_IROUTER 0x6000
#define FRAME 0x10000 /* the distributor has one, and each redistributor two */

/* Registers that lie `stride` apart, and hold one part of the state. */
struct part {
    uint32_t group, first, count, stride;
    uint32_t clears; /* if a write only sets bits: the register that clears them */
    bool optional;   /* it exists only on a host with many bits of priority, and starts as 0 */
};

/* The registers at `offset` that have `bits` for each shared, or each private, interrupt. */
#define SHARED(offset, bits)                                                                       \
    KVM_DEV_ARM_VGIC_GRP_DIST_REGS, (offset) + FIRST_SHARED *(bits) / 8, bits, 4
#define PRIVATE(offset, bits) KVM_DEV_ARM_VGIC_GRP_REDIST_REGS, FRAME + (offset), bits, 4
/* System registers of the CPU interface, by the CRn, CRm and op2 of the first. */
#define ICC(crn, crm, op2, count)                                                                  \
    KVM_DEV_ARM_VGIC_GRP_CPU_SYSREGS, 3 << 14 | (crn) << 7 | (crm) << 3 | (op2), count, 1
#define LEVELS(first) KVM_DEV_ARM_VGIC_GRP_LEVEL_INFO, first, 1

/* Both tables are in the order of restoring. */
static const struct part distributor[] = {
    {KVM_DEV_ARM_VGIC_GRP_DIST_REGS, GICD_IIDR, 1}, /* writing it back confirms KVM's behaviour */
    {KVM_DEV_ARM_VGIC_GRP_DIST_REGS, GICD_CTLR, 1},
    /* The upper half of each route is always 0. */
    {KVM_DEV_ARM_VGIC_GRP_DIST_REGS, GICD_IROUTER + FIRST_SHARED * 8, INTERRUPTS - FIRST_SHARED, 8},
    {SHARED(IGROUPR, 1)},
    {SHARED(IPRIORITYR, 8)},
    {SHARED(ICFGR, 2)},
    {SHARED(ISENABLER, 1)},
    {LEVELS(FIRST_SHARED)},
    {SHARED(ISPENDR, 1)},
    {SHARED(ISACTIVER, 1)},
    {0},
};

static const struct part per_cpu[] = {
    {PRIVATE(IGROUPR, 1)},
    {PRIVATE(IPRIORITYR, 8)},
    {PRIVATE(ISENABLER, 1), .clears = FRAME + ICENABLER}, /* KVM starts with some set */
    {LEVELS(0)},
    {PRIVATE(ISPENDR, 1)},
    {PRIVATE(ISACTIVER, 1)},
    {ICC(12, 12, 4, 4)},                  /* CTLR, SRE, IGRPEN0 and IGRPEN1 */
    {ICC(4, 6, 0, 1)},                    /* PMR */
    {ICC(12, 8, 3, 2)},                   /* BPR0 and AP0R0 */
    {ICC(12, 8, 5, 3), .optional = true}, /* AP0R1 to AP0R3 */
    {ICC(12, 12, 3, 1)},                  /* BPR1 */
    {ICC(12, 9, 0, 1)},                   /* AP1R0 */
    {ICC(12, 9, 1, 3), .optional = true}, /* AP1R1 to AP1R3 */
    {0},
};

/* KVM takes 32 bits of `value` for most attributes, and 64 for some. The low half comes first. */
static bool set(int gic, uint32_t group, uint64_t attribute, uint64_t value)
{
    const struct kvm_device_attr request = {0, group, attribute, (uintptr_t)&value};
    return ioctl(gic, KVM_SET_DEVICE_ATTR, &request) == 0;
}

bool gic_create(int *gic, const struct kvm *kvm, struct error *error)
{
    struct kvm_create_device device = {KVM_DEV_TYPE_ARM_VGIC_V3};
    if (ioctl(kvm->vm, KVM_CREATE_DEVICE, &device) < 0)
        return fail_errno_as(error, errno == ENODEV ? ERROR_NO_KVM : ERROR_HOST,
                             "KVM cannot give the guest a GICv3, which the host itself must have");
    *gic = (int)device.fd;
    return (set(*gic, KVM_DEV_ARM_VGIC_GRP_ADDR, KVM_VGIC_V3_ADDR_TYPE_DIST,
                ARM64_DISTRIBUTOR_ADDRESS) &&
            set(*gic, KVM_DEV_ARM_VGIC_GRP_ADDR, KVM_VGIC_V3_ADDR_TYPE_REDIST,
                ARM64_REDISTRIBUTOR_ADDRESS) &&
            set(*gic, KVM_DEV_ARM_VGIC_GRP_NR_IRQS, 0, INTERRUPTS) &&
            set(*gic, KVM_DEV_ARM_VGIC_GRP_CTRL, KVM_DEV_ARM_VGIC_CTRL_INIT, 0)) ||
           fail_errno(error, "KVM refused to set up the GIC");
}

int gic_describe(void *fdt, unsigned cpus)
{
    const fdt64_t reg[] = {cpu_to_fdt64(ARM64_DISTRIBUTOR_ADDRESS), cpu_to_fdt64(FRAME),
                           cpu_to_fdt64(ARM64_REDISTRIBUTOR_ADDRESS),
                           cpu_to_fdt64((uint64_t)cpus * 2 * FRAME)};
    int status = fdt_begin_node(fdt, "gic");
    status |= fdt_property_string(fdt, "compatible", "arm,gic-v3");
    status |= fdt_property(fdt, "reg", reg, sizeof reg);
    status |= fdt_property(fdt, "interrupt-controller", "", 0);
    status |= fdt_property_u32(fdt, "#interrupt-cells", 3);
    status |= fdt_property_u32(fdt, "phandle", FDT_INTERRUPTS);
    return status | fdt_end_node(fdt);
}

/* KVM takes each raising of an edge-triggered line as an edge, so it need not be lowered. */
bool arch_interrupt(const struct kvm *kvm, const struct arch_irqchip *chip, struct error *error)
{
    (void)chip;
    const struct kvm_irq_level line = {
        .irq = KVM_ARM_IRQ_TYPE_SPI << KVM_ARM_IRQ_TYPE_SHIFT | FIRST_SHARED, .level = 1};
    return kvm_call(kvm->vm, KVM_IRQ_LINE, &line, error);
}

bool arch_mmio(struct arch_irqchip *chip, struct kvm_run *run)
{
    (void)chip;
    (void)run;
    return false;
}

/* An attribute names a vCPU by its MPIDR, which is its number. */
static uint64_t attribute_of(unsigned cpu, uint32_t offset)
{
    return (uint64_t)cpu << KVM_DEV_ARM_VGIC_V3_MPIDR_SHIFT | offset;
}

static bool save_parts(int gic, const struct part *part, unsigned cpu, uint64_t *value)
{
    for (; part->count; part++) {
        for (uint32_t i = 0; i < part->count; i++, value++) {
            const struct kvm_device_attr request = {
                0, part->group, attribute_of(cpu, part->first + i * part->stride),
                (uintptr_t)value};
            *value = 0;
            if (ioctl(gic, KVM_GET_DEVICE_ATTR, &request) < 0 &&
                !(part->optional && errno == EINVAL))
                return false;
        }
    }
    return true;
}

static bool restore_parts(int gic, const struct part *part, unsigned cpu, const uint64_t *value)
{
    for (; part->count; part++) {
        if (part->clears && !set(gic, part->group, attribute_of(cpu, part->clears), UINT32_MAX))
            return false;
        for (uint32_t i = 0; i < part->count; i++, value++)
            if ((*value || !part->optional) &&
                !set(gic, part->group, attribute_of(cpu, part->first + i * part->stride), *value))
                return false;
    }
    return true;
}

bool gic_save(int gic, unsigned cpu_count, struct arch_state *state, struct arch_cpu_state *cpus,
              struct error *error)
{
    bool saved = save_parts(gic, distributor, 0, state->distributor);
    for (unsigned i = 0; saved && i < cpu_count; i++)
        saved = save_parts(gic, per_cpu, i, cpus[i].gic);
    return saved || fail_errno(error, "KVM refused to read the GIC");
}

bool gic_restore(int gic, unsigned cpu_count, const struct arch_state *state,
                 const struct arch_cpu_state *cpus, struct error *error)
{
    bool restored = restore_parts(gic, distributor, 0, state->distributor);
    for (unsigned i = 0; restored && i < cpu_count; i++)
        restored = restore_parts(gic, per_cpu, i, cpus[i].gic);
    return restored || fail_errno(error, "KVM refused a register of the GIC");
}
