#include "monitor/fdt.h"

#include <inttypes.h>
#include <libfdt.h>
#include <stdio.h>

#include "monitor/arch.h"
#include "monitor/virtio.h"

/* libfdt's errors are negative and stay so when or-ed, and a write that fails harms
 * nothing: so each function here runs to its end, and the caller checks once. */

int fdt_begin_device(void *fdt, const char *name, const char *compatible, uint64_t address,
                     uint64_t size)
{
    char node[64];
    snprintf(node, sizeof node, "%s@%" PRIx64, name, address);
    const fdt64_t reg[] = {cpu_to_fdt64(address), cpu_to_fdt64(size)};
    int status = fdt_begin_node(fdt, node);
    status |= fdt_property(fdt, "compatible", compatible, (int)strlen(compatible) + 1);
    return status | fdt_property(fdt, "reg", reg, sizeof reg);
}

int fdt_begin_cpus(void *fdt)
{
    int status = fdt_begin_node(fdt, "cpus");
    status |= fdt_property_u32(fdt, "#address-cells", 1);
    return status | fdt_property_u32(fdt, "#size-cells", 0);
}

int fdt_begin_cpu(void *fdt, unsigned id)
{
    char name[16];
    snprintf(name, sizeof name, "cpu@%x", id);
    int status = fdt_begin_node(fdt, name);
    status |= fdt_property_string(fdt, "device_type", "cpu");
    return status | fdt_property_u32(fdt, "reg", id);
}

static int describe_vsock(void *fdt, const struct memory *memory)
{
    const fdt32_t interrupts[] = {ARCH_VIRTIO_INTERRUPT};
    int status = fdt_begin_device(fdt, "vsock", "virtio,mmio", ARCH_VIRTIO_ADDRESS, VIRTIO_SIZE);
    status |= fdt_property_u32(fdt, "interrupt-parent", FDT_INTERRUPTS);
    status |= fdt_property(fdt, "interrupts", interrupts, sizeof interrupts);
    if (!memory->private)
        status |= fdt_property_u32(fdt, MVBOX_FREE_PROPERTY, VIRTIO_FREE_BLOCK);
    return status | fdt_end_node(fdt);
}

/* Linux numbers these regions in their order here. */
static int describe_region(void *fdt, const char *name, uint64_t address, uint64_t size)
{
    int status = fdt_begin_device(fdt, name, "pmem-region", address, size);
    status |= fdt_property(fdt, "volatile", "", 0); /* there is nothing to flush */
    return status | fdt_end_node(fdt);
}

size_t fdt_describe(void *fdt, size_t capacity, const struct memory *memory, unsigned cpus,
                    struct error *error)
{
    int status = fdt_create(fdt, (int)capacity);
    status |= fdt_finish_reservemap(fdt);
    status |= fdt_begin_node(fdt, "");
    /* Linux takes a root without a "compatible" for an empty tree. */
    status |= fdt_property_string(fdt, "compatible", "mvbox,microvm");
    status |= fdt_property_u32(fdt, "#address-cells", 2);
    status |= fdt_property_u32(fdt, "#size-cells", 2);
    status |= arch_describe(fdt, cpus);
    status |= describe_vsock(fdt, memory);
    status |= describe_region(fdt, "image", memory->image_address, memory->image_size);
    if (memory->disk)
        status |= describe_region(fdt, "disk", memory->disk_address, memory->disk_size);
    status |= fdt_end_node(fdt);
    status |= fdt_finish(fdt);
    if (status < 0)
        return fail(error, "the device tree does not fit in %zu bytes", capacity);
    return fdt_totalsize(fdt);
}
