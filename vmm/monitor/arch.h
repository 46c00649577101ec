/* What an architecture provides. Its folder's arch_types.h, which the Makefile puts on the path of
 * includes, defines the arch_ structures. */
#pragma once

#include "arch_types.h"
#include "base/confine/seccomp.h"
#include "monitor/kvm.h"
#include "monitor/loader.h"

/* The ioctls that the monitor's filter permits while the guest runs, and while it is saved. */
extern const struct syscall_table arch_running_calls, arch_saving_calls;

/* What KVM must offer on this architecture, with an empty entry after the last. */
extern const struct kvm_need arch_kvm_needs[];

/* The width of the guest's physical addresses. `system` is /dev/kvm. */
unsigned arch_address_bits(int system);

/* Adds what a VM needs after its memory and before its vCPUs. */
bool arch_create_vm(const struct kvm *kvm, struct error *error);

/* Gives the vCPUs their model, for a boot and for a restore alike. */
bool arch_setup_cpus(struct arch_model *model, const struct kvm *kvm, struct error *error);

/* Adds the processors and the interrupt controller, whose phandle is FDT_INTERRUPTS, to the
 * root node of a device tree that is being written. Returns 0 or a libfdt error. */
int arch_describe(void *fdt, unsigned cpus);

/* Loads the kernel, and says where it is entered and where it ends. Fails with ERROR_IMAGE. */
bool arch_load_kernel(const struct memory *memory, int kernel, uint64_t *entry, uint64_t *end,
                      struct error *error);

/* Hands the machine's description to a loaded kernel, and points the first vCPU at it. */
bool arch_boot(const struct kvm *kvm, const struct memory *memory, const struct loaded *loaded,
               bool verbose, struct error *error);

/* Notes in `cpus` how the new vCPUs are, so that arch_save() can keep only what changed. */
bool arch_prepare_save(const struct kvm *kvm, struct arch_cpu_state *cpus, struct error *error);

/* The vCPUs must be stopped, with no exit pending. */
bool arch_save(const struct kvm *kvm, const struct arch_model *model, struct arch_state *state,
               struct arch_cpu_state *cpus, struct error *error);

/* Fails with ERROR_SNAPSHOT if the state does not suit this host. The guest's clocks go on
 * from where they were saved. */
bool arch_restore(const struct kvm *kvm, const struct arch_model *model,
                  const struct arch_state *state, const struct arch_cpu_state *cpus,
                  struct error *error);

/* Raises the vsock device's interrupt, which is edge-triggered. */
bool arch_interrupt(const struct kvm *kvm, const struct arch_irqchip *chip, struct error *error);

/* Answers a KVM_EXIT_MMIO if it is for the interrupt controller, and returns whether it was. */
bool arch_mmio(struct arch_irqchip *chip, struct kvm_run *run);

/* Answers an exit if it is for the serial port. Returns the bytes that the guest wrote to its
 * kernel's log, of which there may be none, or NULL for any other exit. */
const char *arch_serial(struct kvm_run *run, size_t *size);

/* Answers an exit of a kind that only this architecture has, and fails for any other. */
bool arch_exit(const struct kvm_cpu *cpu, const struct memory *memory, struct error *error);
