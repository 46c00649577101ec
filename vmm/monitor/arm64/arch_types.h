/* The arm64 machine's layout, and the state of it that a snapshot keeps. */
#pragma once

#include <elf.h>
#include <linux/kvm.h>

#include "base/util.h"

#define ARCH_ELF_MACHINE EM_AARCH64

/* The devices lie in the hole of memory.h. Each is aligned for the largest pages of any host. */
#define ARCH_VIRTIO_ADDRESS 0xd0000000
#define ARM64_SERIAL_ADDRESS 0xd0010000
#define ARM64_DISTRIBUTOR_ADDRESS 0xfe000000
#define ARM64_REDISTRIBUTOR_ADDRESS 0xfe010000 /* one for each vCPU, in a row */

/* In the binding arm,gic-v3: the first shared interrupt, on a rising edge. */
#define ARCH_VIRTIO_INTERRUPT cpu_to_fdt32(0), cpu_to_fdt32(0), cpu_to_fdt32(1)

/* The kernel must be aligned to 2 MiB. The device tree lies in the RAM below it. */
#define ARM64_TREE_ADDRESS (64 * KIB)
#define ARM64_KERNEL_ADDRESS (2 * MIB)

#define ARM64_MAX_REGISTERS 1024
#define ARM64_MAX_GIC_REGISTERS 64

/* The guest sees the host's processor, less the features that the monitor does not ask for. */
struct arch_model {
    int gic; /* KVM's device */
};

/* KVM emulates all of the interrupt controller, so the monitor holds none of its state. */
struct arch_irqchip {
};

struct arch_state {
    uint64_t counter_hz;
    uint64_t distributor[ARM64_MAX_GIC_REGISTERS];
};

struct arm64_register {
    uint64_t id;
    uint64_t value[2]; /* enough, since the guest has no SVE */
};

struct arch_cpu_state {
    struct kvm_mp_state mp_state;
    struct kvm_vcpu_events events;
    uint64_t gic[ARM64_MAX_GIC_REGISTERS];
    uint64_t register_count;
    struct arm64_register registers[ARM64_MAX_REGISTERS];
};
