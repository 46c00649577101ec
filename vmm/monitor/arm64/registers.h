/* A vCPU's registers, which KVM gives one at a time, each by its id. */
#pragma once

#include "monitor/kvm.h"

#define CORE_REGISTER(name)                                                                        \
    (KVM_REG_ARM64 | KVM_REG_SIZE_U64 | KVM_REG_ARM_CORE | KVM_REG_ARM_CORE_REG(regs.name))

/* `value` has room for the size that is part of the id. These fail with errno. */
static inline bool register_get(int cpu, uint64_t id, uint64_t *value)
{
    return ioctl(cpu, KVM_GET_ONE_REG, &(struct kvm_one_reg){id, (uintptr_t)value}) == 0;
}

static inline bool register_set(int cpu, uint64_t id, const uint64_t *value)
{
    return ioctl(cpu, KVM_SET_ONE_REG, &(struct kvm_one_reg){id, (uintptr_t)value}) == 0;
}
