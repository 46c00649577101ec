#include "monitor/kvm.h"

#include <string.h>
#include <sys/mman.h>

#include "base/arch.h"
#include "base/file/io.h"
#include "monitor/arch.h"

static const struct kvm_need common_needs[] = {
    {KVM_CAP_USER_MEMORY, "memory slots"},
    {KVM_CAP_READONLY_MEM, "read-only memory, for the image"},
    {KVM_CAP_IMMEDIATE_EXIT, "stopping a vCPU, for a snapshot"},
    {0},
};

static bool check_needs(int system, const struct kvm_need *need, struct error *error)
{
    for (; need->use; need++)
        if (ioctl(system, KVM_CHECK_EXTENSION, need->number) <= 0)
            return fail_as(error, ERROR_NO_KVM, "this host's KVM lacks %s: use Linux 5.15 or later",
                           need->use);
    return true;
}

static bool check_capabilities(int system, struct error *error)
{
    if (ioctl(system, KVM_GET_API_VERSION, 0) != KVM_API_VERSION)
        return fail_as(error, ERROR_NO_KVM, "/dev/kvm does not speak KVM's API");
    return check_needs(system, common_needs, error) && check_needs(system, arch_kvm_needs, error);
}

static bool add_memory(const struct kvm *kvm, const struct memory *memory, struct error *error)
{
    uint64_t low = memory_low_size(memory);
    const struct kvm_userspace_memory_region slots[] = {
        {0, 0, 0, low, (uintptr_t)memory->ram},
        {1, 0, MEMORY_HIGH_START, memory->size - low, (uintptr_t)memory->ram + low},
        {2, KVM_MEM_READONLY, memory->image_address, memory->image_size, (uintptr_t)memory->image},
        {3, 0, memory->disk_address, memory->disk_size, (uintptr_t)memory->disk},
    };
    for (size_t i = 0; i < COUNT(slots); i++)
        if (slots[i].memory_size &&
            !kvm_call(kvm->vm, KVM_SET_USER_MEMORY_REGION, &slots[i], error))
            return false;
    return true;
}

static bool add_cpus(struct kvm *kvm, unsigned count, struct error *error)
{
    int run_size = ioctl(kvm->system, KVM_GET_VCPU_MMAP_SIZE, 0);
    if (run_size < 0)
        return fail_errno(error, "KVM refused KVM_GET_VCPU_MMAP_SIZE");
    for (; kvm->cpu_count < count; kvm->cpu_count++) {
        struct kvm_cpu *cpu = &kvm->cpus[kvm->cpu_count];
        cpu->fd = ioctl(kvm->vm, KVM_CREATE_VCPU, (unsigned long)kvm->cpu_count);
        if (cpu->fd < 0)
            return fail_errno(error, "cannot create vCPU %u", kvm->cpu_count);
        cpu->run = mmap(NULL, (size_t)run_size, PROT_READ | PROT_WRITE, MAP_SHARED, cpu->fd, 0);
        if (cpu->run == MAP_FAILED)
            return fail_errno(error, "cannot map vCPU %u", kvm->cpu_count);
        /* This cannot wait: an ioctl on a vCPU blocks for as long as that vCPU runs. */
        cpu->counters = ioctl(cpu->fd, KVM_GET_STATS_FD, 0);
    }
    return true;
}

bool kvm_create(struct kvm *kvm, int system, const struct memory *memory, unsigned cpus,
                struct error *error)
{
    *kvm = (struct kvm){.system = system};
    if (!check_capabilities(system, error) ||
        !memory_fits(memory, arch_address_bits(system), error))
        return false;
    kvm->vm = (int)TEMP_FAILURE_RETRY(ioctl(system, KVM_CREATE_VM, arch_vm_type(system)));
    if (kvm->vm < 0 && errno == EBUSY)
        return fail_as(error, ERROR_NO_KVM, "another hypervisor holds the processor: stop it");
    if (kvm->vm < 0)
        return fail_errno(error, "cannot create a VM");
    return add_memory(kvm, memory, error) && arch_create_vm(kvm, error) &&
           add_cpus(kvm, cpus, error);
}

/* The format is that of KVM_GET_STATS_FD in Documentation/virt/kvm/api.rst. */
static void measure_cpu(int fd, struct monitor_usage *usage)
{
    struct kvm_stats_header header;
    if (fd < 0 || !io_read_at(fd, &header, sizeof header, 0))
        return;
    size_t stride = sizeof(struct kvm_stats_desc) + header.name_size;
    autofree char *table = must(calloc(header.num_desc, stride));
    if (!io_read_at(fd, table, header.num_desc * stride, header.desc_offset))
        return;

    for (size_t i = 0; i < header.num_desc; i++) {
        const struct kvm_stats_desc *counter = (const void *)(table + i * stride);
        uint64_t value, *total = NULL;
        if (strcmp(counter->name, "exits") == 0)
            total = &usage->exits;
        else if (strcmp(counter->name, "pf_taken") == 0)
            total = &usage->faults;
        if (total && io_read_at(fd, &value, sizeof value, header.data_offset + counter->offset))
            *total += value;
    }
}

void kvm_measure(const struct kvm *kvm, struct monitor_usage *usage)
{
    for (unsigned i = 0; i < kvm->cpu_count; i++)
        measure_cpu(kvm->cpus[i].counters, usage);
}
