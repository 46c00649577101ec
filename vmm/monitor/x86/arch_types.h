/* The x86-64 machine's layout, and the state of it that a snapshot keeps. */
#pragma once

#include <elf.h>
#include <linux/kvm.h>

#include "base/util.h"

#define ARCH_ELF_MACHINE EM_X86_64
/* A kernel lies above what boot.c prepares for it, and within what that maps. */
#define ARCH_KERNEL_START (1 * MIB)
#define ARCH_KERNEL_END (1 * GIB)

#define ARCH_VIRTIO_ADDRESS 0xd0000000
/* In the binding intel,ce4100-ioapic: the only pin, on a rising edge. */
#define ARCH_VIRTIO_INTERRUPT cpu_to_fdt32(0), cpu_to_fdt32(3)

#define X86_IOAPIC_ADDRESS 0xfec00000
#define X86_LAPIC_ADDRESS 0xfee00000
#define X86_MAX_LEAVES 64
#define X86_MAX_MSRS 512

/* The processor that the guest sees. */
struct arch_model {
    struct kvm_cpuid_entry2 leaves[X86_MAX_LEAVES];
    uint32_t leaf_count;
    uint64_t capabilities; /* IA32_ARCH_CAPABILITIES: the flaws that the host does not have */
};

/* The I/O APIC's registers. A zeroed one is as after a reset. */
struct arch_irqchip {
    uint32_t id, entry_low, entry_high;
    uint8_t selected, unmasked;
};

struct arch_state {
    struct arch_model model;
    uint32_t tsc_khz;
    uint64_t tsc, clock; /* the guest's; all its vCPUs have the same TSC */
};

/* struct kvm_msrs, with room. */
struct x86_msrs {
    uint32_t count, padding;
    struct kvm_msr_entry entries[X86_MAX_MSRS];
};

struct arch_cpu_state {
    struct kvm_mp_state mp_state;
    struct kvm_regs regs;
    struct kvm_sregs sregs;
    uint32_t xsave[1024]; /* enough, since CPUID offers no AMX */
    struct kvm_xcrs xcrs;
    struct kvm_debugregs debugregs;
    struct kvm_lapic_state lapic;
    struct kvm_vcpu_events events;
    struct x86_msrs msrs;
};
