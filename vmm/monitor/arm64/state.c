/* Saving and restoring what KVM holds of an arm64 machine: every register that it lists for each
 * vCPU, and the GIC. The counter and the timers are among those registers. So is the processor's
 * identity, which KVM refuses to take from a processor that had more features than this one. */
#include <inttypes.h>

#include "monitor/arm64/gic.h"
#include "monitor/arm64/registers.h"

static const struct syscall_rule saving[] = {
    KVM_RULE(KVM_GET_REG_LIST, "each vCPU's state"),
    KVM_RULE(KVM_GET_MP_STATE, "the same"),
    KVM_RULE(KVM_GET_VCPU_EVENTS, "the same"),
    KVM_RULE(KVM_GET_DEVICE_ATTR, "the GIC's state"),
};
const struct syscall_table arch_saving_calls = {saving, COUNT(saving)};

/* A guest's counter runs at the host's rate, which KVM cannot scale. */
static uint64_t counter_hz(void)
{
    uint64_t hz;
    __asm__("mrs %0, cntfrq_el0" : "=r"(hz));
    return hz;
}

/* KVM copies as many bytes as the id says. */
static bool fits(uint64_t id)
{
    return (id & KVM_REG_SIZE_MASK) <= KVM_REG_SIZE_U128;
}

/* All registers are saved, whether or not they have changed. */
bool arch_prepare_save(const struct kvm *kvm, struct arch_cpu_state *cpus, struct error *error)
{
    (void)kvm;
    (void)cpus;
    (void)error;
    return true;
}

static bool save_cpu(int cpu, struct arch_cpu_state *state, struct error *error)
{
    struct {
        uint64_t count, ids[ARM64_MAX_REGISTERS];
    } list = {.count = COUNT(list.ids)};
    if (!kvm_call(cpu, KVM_GET_REG_LIST, &list, error))
        return false;
    state->register_count = list.count;
    for (size_t i = 0; i < list.count; i++) {
        struct arm64_register *saved = &state->registers[i];
        *saved = (struct arm64_register){list.ids[i]};
        if (!fits(saved->id) || !register_get(cpu, saved->id, saved->value))
            return fail(error, "cannot read the register %#" PRIx64, saved->id);
    }
    return kvm_call(cpu, KVM_GET_MP_STATE, &state->mp_state, error) &&
           kvm_call(cpu, KVM_GET_VCPU_EVENTS, &state->events, error);
}

bool arch_save(const struct kvm *kvm, const struct arch_model *model, struct arch_state *state,
               struct arch_cpu_state *cpus, struct error *error)
{
    state->counter_hz = counter_hz();
    for (unsigned i = 0; i < kvm->cpu_count; i++)
        if (!save_cpu(kvm->cpus[i].fd, &cpus[i], error))
            return false;
    return gic_save(model->gic, kvm->cpu_count, state, cpus, error);
}

/* Whether the guest can do without a register that KVM has just refused. Linux 6.12 lists TCR2_EL1,
 * PIRE0_EL1 and PIR_EL1 on a processor that lacks them, and later kernels do not. Before Linux 6.3,
 * the sizes of the caches must be those of whichever core makes the call. */
static bool is_dispensable(uint64_t id)
{
    bool is_absent = errno == ENOENT &&
                     (id == ARM64_SYS_REG(3, 0, 2, 0, 3) || id == ARM64_SYS_REG(3, 0, 10, 2, 2) ||
                      id == ARM64_SYS_REG(3, 0, 10, 2, 3));
    return is_absent || (id & KVM_REG_ARM_COPROC_MASK) == KVM_REG_ARM_DEMUX;
}

/* Writing the counter of one vCPU sets that of all. Each value was read after all had stopped, so
 * the guest's time never goes back. */
static bool restore_cpu(int cpu, const struct arch_cpu_state *state, struct error *error)
{
    if (state->register_count > ARM64_MAX_REGISTERS)
        return fail(error, "it has too many registers");
    for (size_t i = 0; i < state->register_count; i++) {
        const struct arm64_register *saved = &state->registers[i];
        if (!fits(saved->id) ||
            (!register_set(cpu, saved->id, saved->value) && !is_dispensable(saved->id)))
            return fail(error, "this processor or its KVM refuses the register %#" PRIx64,
                        saved->id);
    }
    return kvm_call(cpu, KVM_SET_MP_STATE, &state->mp_state, error) &&
           kvm_call(cpu, KVM_SET_VCPU_EVENTS, &state->events, error);
}

bool arch_restore(const struct kvm *kvm, const struct arch_model *model,
                  const struct arch_state *state, const struct arch_cpu_state *cpus,
                  struct error *error)
{
    if (state->counter_hz != counter_hz())
        return fail_as(error, ERROR_SNAPSHOT, "the snapshot is from another processor");
    bool restored = true;
    for (unsigned i = 0; restored && i < kvm->cpu_count; i++)
        restored = restore_cpu(kvm->cpus[i].fd, &cpus[i], error);
    return (restored && gic_restore(model->gic, kvm->cpu_count, state, cpus, error)) ||
           fail_as(error, ERROR_SNAPSHOT, "cannot restore the snapshot: %s", error->message);
}
