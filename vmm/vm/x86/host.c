/* An x86-64 host: its processor, its KVM, and the kernels that it can boot. */
#include <cpuid.h>

#include "vm/arch.h"

const char *const arch_processor_keys[] = {"model name", NULL};

const struct kernel_need arch_kernel_needs[] = {
    {"X86_64", "the monitor boots 64-bit kernels"},
    {"KVM_GUEST", "kvm-clock is the only clock"},
    {"EARLY_PRINTK", "the log of a guest that fails"},
    {0},
};

__asm__(".pushsection .rodata\n"
        ".global arch_hardening\n"
        "arch_hardening: .incbin \"kernel-config/x86/guest/hardening.config\"\n"
        ".byte 0\n"
        ".popsection");

static bool processor_can_virtualize(void)
{
    unsigned eax, ebx, ecx, edx;
    bool vmx = __get_cpuid(1, &eax, &ebx, &ecx, &edx) && (ecx & BIT(5));
    return vmx || (__get_cpuid(0x80000001, &eax, &ebx, &ecx, &edx) && (ecx & BIT(2)));
}

static bool exists(const char *path)
{
    return access(path, F_OK) == 0;
}

/* A software back end must be recognised beforehand. Its /dev/kvm accepts every ioctl, and then
 * interprets the guest until it meets an instruction that it does not know. */
bool arch_check_kvm(struct error *error)
{
    bool capable = processor_can_virtualize();
    if (!capable && exists("/dev/kvm"))
        return no_kvm(error, "/dev/kvm is a software back end, which cannot run Linux: this "
                             "processor offers neither VT-x nor AMD-V. Use a host with hardware "
                             "virtualization, or turn on nested virtualization for this one");
    if (!capable)
        return no_kvm(error, "there is no /dev/kvm: this processor offers neither VT-x nor AMD-V. "
                             "Turn them on in the firmware, or turn on nested virtualization");
    if (exists("/sys/module/kvm_pvm/initstate"))
        return no_kvm(error, "/dev/kvm is a software back end (kvm_pvm), which cannot run Linux: "
                             "load kvm_intel or kvm_amd in its place");
    return true;
}

bool arch_explain_no_kvm(struct error *error)
{
    return no_kvm(error, "there is no /dev/kvm: load kvm_intel or kvm_amd, turn virtualization on "
                         "in the firmware, or give this container --device /dev/kvm");
}

uint64_t arch_processor_model(void)
{
    unsigned model = 0, unused;
    __get_cpuid(1, &model, &unused, &unused, &unused);
    return model;
}
