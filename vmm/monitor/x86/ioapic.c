/* An I/O APIC (Intel 82093AA) with the one edge-triggered pin that the vsock device needs. It turns
 * the pin's redirection entry into a message for the local APICs, which KVM emulates.
 *
 * KVM has an I/O APIC too, but KVM_CREATE_IRQCHIP adds it and a PIC to the VM's buses, and each
 * change of a bus takes an SRCU grace period. Those cost milliseconds at each start: either at
 * once, or when KVM adds a memory slot for the first vCPU of an Intel processor. */
#include <string.h>

#include "monitor/arch.h"

#define OFFSET_SELECT 0x00
#define OFFSET_WINDOW 0x10

#define REGISTER_ID 0x00
#define REGISTER_VERSION 0x01
#define REGISTER_ENTRY_LOW 0x10
#define REGISTER_ENTRY_HIGH 0x11

#define ID_BITS 0x0f000000
#define VERSION_WITH_ONE_PIN 0x11
#define ENTRY_VECTOR_AND_MODE 0x7ff
#define ENTRY_LOGICAL BIT(11)
#define ENTRY_MASKED BIT(16)
#define ENTRY_LOW_BITS 0x1afff /* all but the two bits of status, which are always 0 here */
#define ENTRY_DESTINATION 0xff000000

/* Intel SDM, volume 3, "Message Signalled Interrupts". */
#define MSI_LOGICAL BIT(2)
#define MSI_DESTINATION_SHIFT 12

static const struct syscall_rule running[] = {KVM_RULE(KVM_SIGNAL_MSI, "interrupt the guest")};
const struct syscall_table arch_running_calls = {running, COUNT(running)};

static uint32_t read_register(const struct arch_irqchip *chip)
{
    switch (chip->selected) {
    case REGISTER_ID:
        return chip->id;
    case REGISTER_VERSION:
        return VERSION_WITH_ONE_PIN;
    case REGISTER_ENTRY_LOW:
        return chip->entry_low | (chip->unmasked ? 0 : ENTRY_MASKED);
    case REGISTER_ENTRY_HIGH:
        return chip->entry_high;
    default:
        return 0;
    }
}

static void write_register(struct arch_irqchip *chip, uint32_t value)
{
    if (chip->selected == REGISTER_ID) {
        chip->id = value & ID_BITS;
    } else if (chip->selected == REGISTER_ENTRY_LOW) {
        chip->entry_low = value & ENTRY_LOW_BITS;
        chip->unmasked = !(value & ENTRY_MASKED);
    } else if (chip->selected == REGISTER_ENTRY_HIGH) {
        chip->entry_high = value & ENTRY_DESTINATION;
    }
}

bool arch_mmio(struct arch_irqchip *chip, struct kvm_run *run)
{
    uint64_t offset = run->mmio.phys_addr - X86_IOAPIC_ADDRESS;
    uint32_t value;
    if ((offset != OFFSET_SELECT && offset != OFFSET_WINDOW) || run->mmio.len != sizeof value)
        return false;
    memcpy(&value, run->mmio.data, sizeof value);
    if (!run->mmio.is_write) {
        value = offset == OFFSET_SELECT ? chip->selected : read_register(chip);
        memcpy(run->mmio.data, &value, sizeof value);
    } else if (offset == OFFSET_SELECT) {
        chip->selected = (uint8_t)value;
    } else {
        write_register(chip, value);
    }
    return true;
}

bool arch_interrupt(const struct kvm *kvm, const struct arch_irqchip *chip, struct error *error)
{
    const struct kvm_msi message = {
        .address_lo = X86_LAPIC_ADDRESS | chip->entry_high >> 24 << MSI_DESTINATION_SHIFT |
                      (chip->entry_low & ENTRY_LOGICAL ? MSI_LOGICAL : 0),
        .data = chip->entry_low & ENTRY_VECTOR_AND_MODE,
    };
    /* EPERM means that the guest has named a destination that does not exist. */
    return !chip->unmasked || ioctl(kvm->vm, KVM_SIGNAL_MSI, &message) >= 0 || errno == EPERM ||
           fail_errno(error, "KVM refused KVM_SIGNAL_MSI");
}
