/* The device tree, which is all that the guest is told about its machine. */
#pragma once

#include "monitor/memory.h"

#define FDT_INTERRUPTS 1 /* the phandle of the interrupt controller */

/* Writes the tree into `fdt`, and returns its size, or 0 with an error. */
size_t fdt_describe(void *fdt, size_t capacity, const struct memory *memory, unsigned cpus,
                    struct error *error);

/* These begin the node that lists the processors, and that of each. */
int fdt_begin_cpus(void *fdt);
int fdt_begin_cpu(void *fdt, unsigned id);

/* Begins the node `name`@`address`, for a device that occupies `size` bytes there.
 * Returns 0 or a libfdt error. */
int fdt_begin_device(void *fdt, const char *name, const char *compatible, uint64_t address,
                     uint64_t size);
