/* The monitor against a stand-in for KVM, as it is on hosts that the other tests cannot have. */
#include <fcntl.h>

#include "monitor/arch.h"
#include "monitor/pagemap.h"
#include "monitor/prefault.h"
#include "tests/unit/support/ram.h"
#include "tests/unit/support/unit.h"

#define CAP_PMU_CAPABILITY 212
#define LAST_CAP_OF_5_15 205
#define MSR_TSC 0x10
#define TSC_KHZ 2000000
#define FIRST_CPU_FD 100

static struct fake {
    bool is_5_15, lacks_pmu, lacks_xsave;
    bool pmu_disabled, pmu_filtered;
    unsigned messages;
    struct kvm_msi message;
    uint64_t last_tsc_written, shared_tsc, tsc[2];
} fake;

static struct kvm kvm = {.cpu_count = 2, .cpus = {{FIRST_CPU_FD}, {FIRST_CPU_FD + 1}}};
static struct memory memory;
static struct error error;

static int set_up(void **state UNUSED)
{
    fake = (struct fake){0};
    ram_open(&memory, 64 * MIB);
    return 0;
}

static int tear_down(void **state UNUSED)
{
    ram_close(&memory);
    return 0;
}

static int check_extension(unsigned number)
{
    return !(fake.is_5_15 && number > LAST_CAP_OF_5_15) &&
           !(fake.lacks_pmu && number == CAP_PMU_CAPABILITY);
}

/* Before Linux 6.7, a value within a second of the last one, or of 0, is not taken as it is. */
static void write_tsc(int cpu, uint64_t value)
{
    if (llabs((int64_t)(value - fake.last_tsc_written)) >= TSC_KHZ * INT64_C(1000))
        fake.shared_tsc = value;
    fake.last_tsc_written = value;
    fake.tsc[cpu - FIRST_CPU_FD] = fake.shared_tsc;
}

int ioctl(int fd, unsigned long request, ...)
{
    va_list arguments;
    va_start(arguments, request);
    void *argument = va_arg(arguments, void *);
    va_end(arguments);
    const struct kvm_msrs *msrs = argument;
    const struct kvm_enable_cap *enable = argument;
    const struct kvm_pmu_event_filter *filter = argument;
    errno = EINVAL;
    switch (request) {
    case KVM_GET_API_VERSION:
        return KVM_API_VERSION;
    case KVM_CHECK_EXTENSION:
        return check_extension((unsigned)(uintptr_t)argument);
    case KVM_ENABLE_CAP:
        fake.pmu_disabled |= enable->cap == CAP_PMU_CAPABILITY && enable->args[0] == 1;
        return check_extension(enable->cap) ? 0 : -1;
    case KVM_SET_PMU_EVENT_FILTER:
        fake.pmu_filtered = filter->action == KVM_PMU_EVENT_ALLOW && filter->nevents == 0;
        return 0;
    case KVM_SIGNAL_MSI:
        fake.messages++;
        fake.message = *(const struct kvm_msi *)argument;
        return 1;
    case KVM_GET_TSC_KHZ:
        return TSC_KHZ;
    case KVM_SET_MSRS:
        if (msrs->nmsrs == 1 && msrs->entries[0].index == MSR_TSC)
            write_tsc(fd, msrs->entries[0].data);
        return (int)msrs->nmsrs;
    case KVM_SET_XCRS:
        return fake.lacks_xsave ? -1 : 0;
    case KVM_CREATE_IRQCHIP: /* it would wait for grace periods */
        return -1;
    default:
        /* 0xd5 is KVM_PRE_FAULT_MEMORY. */
        return fake.is_5_15 && (request == KVM_SET_DEVICE_ATTR || _IOC_NR(request) == 0xd5) ? -1
                                                                                            : 0;
    }
}

static void create_vm(struct fake host)
{
    struct kvm created;
    fake = host;
    assert_true(kvm_create(&created, -1, &memory, 0, &error));
}

TEST(test_performance_counters_are_taken_away_or_else_kept_from_counting)
{
    create_vm((struct fake){0});
    assert_true(fake.pmu_disabled && !fake.pmu_filtered);
    create_vm((struct fake){.is_5_15 = true});
    assert_true(!fake.pmu_disabled && fake.pmu_filtered);
    create_vm((struct fake){.lacks_pmu = true});
    assert_true(!fake.pmu_disabled && !fake.pmu_filtered);
}

static bool restore(uint64_t tsc, uint32_t xcr_count)
{
    static struct arch_cpu_state cpus[2];
    const struct arch_state saved = {.tsc_khz = TSC_KHZ, .tsc = tsc};
    cpus[0].xcrs.nr_xcrs = cpus[1].xcrs.nr_xcrs = xcr_count;
    return arch_restore(&kvm, &saved.model, &saved, cpus, &error);
}

TEST(test_linux_5_15_restores_the_tsc_of_a_guest_that_is_younger_than_a_second)
{
    fake.is_5_15 = true;
    assert_true(restore(123456789, 1));
    assert_int_equal(fake.tsc[0], 123456789);
    assert_int_equal(fake.tsc[1], 123456789);
}

TEST(test_host_without_xsave_restores_its_own_snapshots_and_no_others)
{
    fake.lacks_xsave = true;
    assert_true(restore(1, 0));
    assert_false(restore(1, 1));
    assert_error(error, ERROR_SNAPSHOT, "KVM_SET_XCRS");
}

TEST(test_host_pages_are_populated_where_kvm_cannot_map_them)
{
    const struct page_run runs[] = {{0, 1, true}, {HUGE_PAGE, 1}, {memory.image_address, 1}};
    const uint8_t *const blocks[] = {memory.ram, memory.ram + HUGE_PAGE, memory.image};
    autoclose int list = scratch_file(runs, sizeof runs);
    autoclose int pagemap = open("/proc/self/pagemap", O_RDONLY);
    for (int old = 0; old <= 1; old++) {
        fake.is_5_15 = old;
        assert_true(prefault_apply(list, 0, COUNT(runs), &memory, -1, &error));
        for (size_t i = 0; i < COUNT(runs); i++) {
            uint64_t entries[BLOCK_PAGES];
            assert_true(pagemap_read(pagemap, blocks[i], entries));
            assert_int_equal(!!(entries[0] & PAGEMAP_PRESENT), old || runs[i].written);
        }
    }
}

static uint32_t access_ioapic(struct arch_irqchip *chip, uint64_t offset, bool writes,
                              uint32_t value)
{
    struct kvm_run run = {.mmio = {X86_IOAPIC_ADDRESS + offset, .len = 4, .is_write = writes}};
    memcpy(run.mmio.data, &value, sizeof value);
    assert_true(arch_mmio(chip, &run));
    memcpy(&value, run.mmio.data, sizeof value);
    return value;
}

/* Writes a register of the I/O APIC, and returns what it then holds. */
static uint32_t set_register(struct arch_irqchip *chip, uint32_t index, uint32_t value)
{
    access_ioapic(chip, 0x00, true, index);
    access_ioapic(chip, 0x10, true, value);
    return access_ioapic(chip, 0x10, false, 0);
}

TEST(test_interrupt_follows_the_redirection_entry_unless_that_is_masked)
{
    struct arch_irqchip chip = {0};
    assert_true(arch_interrupt(&kvm, &chip, &error));
    assert_int_equal(fake.messages, 0);
    set_register(&chip, 0x11, 0x05ffffff);
    set_register(&chip, 0x10, 0x0921);
    assert_true(arch_interrupt(&kvm, &chip, &error));
    assert_int_equal(fake.message.address_lo, 0xfee05004);
    assert_int_equal(fake.message.data, 0x121);
    assert_int_equal(set_register(&chip, 0x10, UINT32_MAX), 0x1afff);
    assert_true(arch_interrupt(&kvm, &chip, &error));
    assert_int_equal(fake.messages, 1);
}

TEST(test_ioapic_has_one_pin_and_no_other_register)
{
    struct arch_irqchip chip = {0};
    assert_int_equal(set_register(&chip, 0x01, UINT32_MAX), 0x11);
    for (uint32_t index = 0x12; index <= UINT8_MAX; index++)
        assert_int_equal(set_register(&chip, index, UINT32_MAX), 0);
    assert_false(arch_mmio(&chip, &(struct kvm_run){.mmio = {X86_IOAPIC_ADDRESS, .len = 8}}));
    assert_false(arch_mmio(&chip, &(struct kvm_run){.mmio = {X86_IOAPIC_ADDRESS + 4, .len = 4}}));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        UNIT_WITH_FIXTURE(test_performance_counters_are_taken_away_or_else_kept_from_counting),
        UNIT_WITH_FIXTURE(
            test_linux_5_15_restores_the_tsc_of_a_guest_that_is_younger_than_a_second),
        UNIT_WITH_FIXTURE(test_host_without_xsave_restores_its_own_snapshots_and_no_others),
        UNIT_WITH_FIXTURE(test_host_pages_are_populated_where_kvm_cannot_map_them),
        UNIT_WITH_FIXTURE(test_interrupt_follows_the_redirection_entry_unless_that_is_masked),
        UNIT_WITH_FIXTURE(test_ioapic_has_one_pin_and_no_other_register),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
