/* The interrupt controller: a GICv3 that KVM emulates, with no ITS and one shared interrupt in use.
 * Linux's Documentation/virt/kvm/devices/arm-vgic-v3.rst describes the interface. */
#pragma once

#include "monitor/arch.h"

/* All vCPUs must exist. Sets *gic to the device's descriptor. */
bool gic_create(int *gic, const struct kvm *kvm, struct error *error);

/* Adds its node to a device tree. Returns 0 or a libfdt error. */
int gic_describe(void *fdt, unsigned cpus);

/* No vCPU may be running. Only a new device can be restored. */
bool gic_save(int gic, unsigned cpu_count, struct arch_state *state, struct arch_cpu_state *cpus,
              struct error *error);
bool gic_restore(int gic, unsigned cpu_count, const struct arch_state *state,
                 const struct arch_cpu_state *cpus, struct error *error);
