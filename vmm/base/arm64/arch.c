#include "base/arch.h"

#include <linux/audit.h>
#include <linux/kvm.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#define DEFAULT_ADDRESS_BITS 40

const char arch_name[] = "arm64";
const bool arch_code_is_coherent = false;
const uint32_t arch_audit = AUDIT_ARCH_AARCH64;

/* The type is the width of the guest's physical addresses. KVM refuses its own default on a
 * processor that has fewer bits, as Apple's do. */
unsigned long arch_vm_type(int kvm)
{
    int most = ioctl(kvm, KVM_CHECK_EXTENSION, KVM_CAP_ARM_VM_IPA_SIZE);
    return most > 0 ? (unsigned long)MIN(most, DEFAULT_ADDRESS_BITS) : DEFAULT_ADDRESS_BITS;
}

long arch_clone3(const struct clone_args *arguments, int (*function)(void *), void *argument)
{
    register long result __asm__("x0") = (long)arguments;
    register size_t size __asm__("x1") = sizeof *arguments;
    register long number __asm__("x8") = SYS_clone3;
    __asm__ volatile("svc #0\n"
                     "cbnz x0, 1f\n"
                     "mov x0, %[argument]\n"
                     "blr %[function]\n"
                     "brk #0\n"
                     "1:"
                     : "+&r"(result)
                     : "r"(size), "r"(number), [function] "r"(function), [argument] "r"(argument)
                     : "memory");
    return result;
}
