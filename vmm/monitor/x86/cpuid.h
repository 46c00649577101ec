/* What CPUID tells the guest: those features of the host that an allowlist names. */
#pragma once

#include "monitor/arch.h"

/* Fills in the model's leaves, for a guest with `cpus` cores in one socket. */
bool cpuid_build(struct arch_model *model, int system, unsigned cpus, struct error *error);

/* Gives the model to the vCPU whose APIC id is `id`. */
bool cpuid_apply(const struct arch_model *model, int fd, unsigned id, struct error *error);

/* NULL if the model has no such leaf. */
const struct kvm_cpuid_entry2 *cpuid_find(const struct arch_model *model, uint32_t function);

/* Whether a guest that has `seen` one model can go on with another: the same kind of processor,
 * with no fewer features. */
bool cpuid_covers(const struct arch_model *now, const struct arch_model *seen);
