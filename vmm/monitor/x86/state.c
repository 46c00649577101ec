/* Saving and restoring what KVM holds of an x86-64 machine. */
#include <asm/kvm_para.h>

#include "monitor/x86/cpuid.h"

#define MSR_TSC 0x10
#define MSR_TSC_DEADLINE 0x6e0
#define TSC_FAR_AWAY (UINT64_C(1) << 60)
#define TSC_TOLERANCE_PPM 250 /* KVM's own, within which it treats two rates as one */

_Static_assert(sizeof(struct arch_state) == 2600 && sizeof(struct arch_irqchip) == 16 &&
                   sizeof(struct arch_cpu_state) == 14368,
               "stored saves have this layout: see monitor/save.h");

/* In the order of restoring: the APIC's mode is in sregs, and its timer must be in deadline
 * mode before the MSRs, which follow these, give it a deadline. */
#define PART(name, field)                                                                          \
    {                                                                                              \
        KVM_GET_##name, KVM_SET_##name, offsetof(struct arch_cpu_state, field), #name              \
    }
static const struct part {
    unsigned long get, set;
    size_t offset;
    const char *name;
} parts[] = {
    PART(MP_STATE, mp_state), /* reading it first makes KVM take in pending INITs and SIPIs */
    PART(REGS, regs),           PART(SREGS, sregs), PART(XSAVE, xsave),        PART(XCRS, xcrs),
    PART(DEBUGREGS, debugregs), PART(LAPIC, lapic), PART(VCPU_EVENTS, events),
};

static const struct syscall_rule saving[] = {
    KVM_RULE(KVM_GET_CLOCK, "the guest's time"), KVM_RULE(KVM_GET_TSC_KHZ, "each vCPU's state"),
    KVM_RULE(KVM_GET_MP_STATE, "the same"),      KVM_RULE(KVM_GET_REGS, "the same"),
    KVM_RULE(KVM_GET_SREGS, "the same"),         KVM_RULE(KVM_GET_XSAVE, "the same"),
    KVM_RULE(KVM_GET_XCRS, "the same"),          KVM_RULE(KVM_GET_DEBUGREGS, "the same"),
    KVM_RULE(KVM_GET_LAPIC, "the same"),         KVM_RULE(KVM_GET_MSRS, "the same"),
    KVM_RULE(KVM_GET_VCPU_EVENTS, "the same"),
};
const struct syscall_table arch_saving_calls = {saving, COUNT(saving)};

static bool is_saved(uint32_t msr)
{
    bool hyper_v = msr >= 0x40000000 && msr < 0x40001000; /* not offered; some count time */
    bool old_clock = msr == MSR_KVM_WALL_CLOCK || msr == MSR_KVM_SYSTEM_TIME; /* aliases */
    return !hyper_v && !old_clock && msr != MSR_TSC && msr != MSR_TSC_DEADLINE;
}

/* KVM lists MSRs that this model lacks, and stops at the first that it cannot read. */
static bool read_msr(int cpu, struct kvm_msr_entry *entry)
{
    struct {
        uint32_t count, padding;
        struct kvm_msr_entry entry;
    } one = {.count = 1, .entry = *entry};
    bool readable = ioctl(cpu, KVM_GET_MSRS, &one) == 1;
    *entry = one.entry;
    return readable;
}

bool arch_prepare_save(const struct kvm *kvm, struct arch_cpu_state *cpus, struct error *error)
{
    struct {
        uint32_t count, indices[X86_MAX_MSRS - 1];
    } list = {.count = COUNT(list.indices)};
    if (!kvm_call(kvm->system, KVM_GET_MSR_INDEX_LIST, &list, error))
        return false;
    for (unsigned i = 0; i < kvm->cpu_count; i++) {
        struct x86_msrs *msrs = &cpus[i].msrs;
        for (uint32_t j = 0; j < list.count; j++) {
            msrs->entries[msrs->count].index = list.indices[j];
            if (is_saved(list.indices[j]) && read_msr(kvm->cpus[i].fd, &msrs->entries[msrs->count]))
                msrs->count++;
        }
        /* The deadline is restored last, since it depends on the TSC and may fire at once. */
        msrs->entries[msrs->count++] = (struct kvm_msr_entry){.index = MSR_TSC_DEADLINE};
    }
    return true;
}

/* A restored vCPU starts out as the saved one did, so only changes need restoring. */
static bool save_msrs(int cpu, struct x86_msrs *msrs, struct error *error)
{
    uint32_t kept = 0;
    for (uint32_t i = 0; i < msrs->count; i++) {
        struct kvm_msr_entry now = msrs->entries[i];
        if (!read_msr(cpu, &now))
            return fail(error, "KVM refused to read MSR %#x", now.index);
        if (now.data != msrs->entries[i].data)
            msrs->entries[kept++] = now;
    }
    msrs->count = kept;
    return true;
}

static bool save_cpu(int cpu, struct arch_cpu_state *state, struct error *error)
{
    /* The deadline is read before the APIC. A timer that fires in between is then seen twice,
     * which is harmless, and not lost. */
    if (!save_msrs(cpu, &state->msrs, error))
        return false;
    for (const struct part *part = parts; part < parts + COUNT(parts); part++)
        if (ioctl(cpu, part->get, (char *)state + part->offset) < 0)
            return fail_errno(error, "KVM refused KVM_GET_%s", part->name);
    return true;
}

bool arch_save(const struct kvm *kvm, const struct arch_model *model, struct arch_state *state,
               struct arch_cpu_state *cpus, struct error *error)
{
    struct kvm_clock_data clock = {0};
    if (!kvm_call(kvm->vm, KVM_GET_CLOCK, &clock, error))
        return false;
    struct kvm_msr_entry tsc = {.index = MSR_TSC};
    if (!read_msr(kvm->cpus[0].fd, &tsc))
        return fail(error, "KVM refused to read the TSC");
    state->clock = clock.clock;
    state->tsc = tsc.data;
    state->tsc_khz = (uint32_t)ioctl(kvm->cpus[0].fd, KVM_GET_TSC_KHZ, 0);
    state->model = *model;

    for (unsigned i = 0; i < kvm->cpu_count; i++)
        if (!save_cpu(kvm->cpus[i].fd, &cpus[i], error))
            return false;
    return true;
}

static bool restore_cpu(int cpu, const struct arch_cpu_state *state, struct error *error)
{
    for (const struct part *part = parts; part < parts + COUNT(parts); part++) {
        /* On a host without XSAVE, KVM saves no XCR, and refuses even an empty list of them. */
        if (part->set == KVM_SET_XCRS && state->xcrs.nr_xcrs == 0)
            continue;
        if (ioctl(cpu, part->set, (const char *)state + part->offset) < 0)
            return fail_errno(error, "KVM refused KVM_SET_%s", part->name);
    }
    if (state->msrs.count > X86_MAX_MSRS ||
        ioctl(cpu, KVM_SET_MSRS, &state->msrs) != (int)state->msrs.count)
        return fail(error, "KVM refused an MSR");
    return true;
}

static bool write_tsc(int cpu, uint64_t value, struct error *error)
{
    const struct {
        uint32_t count, padding;
        struct kvm_msr_entry entry;
    } one = {.count = 1, .entry = {.index = MSR_TSC, .data = value}};
    return ioctl(cpu, KVM_SET_MSRS, &one) == 1 || fail(error, "KVM refused to set the TSC");
}

/* KVM takes a value within a second of the last one written as a request to stay in step with
 * that one (kvm_synchronize_tsc). That gives all vCPUs exactly the same TSC. But before Linux 6.7
 * the 0 of a new vCPU counts as written, which would set a young guest's TSC back to 0: so a far
 * value comes first. KVM_VCPU_TSC_OFFSET would be plainer, but Linux 5.15 lacks it. */
static bool restore_tsc(const struct kvm *kvm, uint64_t tsc, struct error *error)
{
    bool written = write_tsc(kvm->cpus[0].fd, tsc + TSC_FAR_AWAY, error);
    for (unsigned i = 0; written && i < kvm->cpu_count; i++)
        written = write_tsc(kvm->cpus[i].fd, tsc, error);
    return written;
}

static bool restore_machine(const struct kvm *kvm, const struct arch_state *state,
                            const struct arch_cpu_state *cpus, struct error *error)
{
    if (!restore_tsc(kvm, state->tsc, error) ||
        !kvm_call(kvm->vm, KVM_SET_CLOCK, &(struct kvm_clock_data){.clock = state->clock}, error))
        return false;

    for (unsigned i = 0; i < kvm->cpu_count; i++)
        if (!restore_cpu(kvm->cpus[i].fd, &cpus[i], error))
            return false;
    return true;
}

bool arch_restore(const struct kvm *kvm, const struct arch_model *model,
                  const struct arch_state *state, const struct arch_cpu_state *cpus,
                  struct error *error)
{
    int64_t khz = ioctl(kvm->cpus[0].fd, KVM_GET_TSC_KHZ, 0);
    if (!cpuid_covers(model, &state->model))
        return fail_as(error, ERROR_SNAPSHOT,
                       "it is from another processor: another model, or one with more features");
    if (llabs(khz - state->tsc_khz) * 1000000 > khz * TSC_TOLERANCE_PPM)
        return fail_as(error, ERROR_SNAPSHOT,
                       "it is from another processor, whose TSC ran at %u kHz and not at %jd",
                       state->tsc_khz, (intmax_t)khz);
    return restore_machine(kvm, state, cpus, error) ||
           fail_as(error, ERROR_SNAPSHOT, "cannot restore the snapshot: %s", error->message);
}
