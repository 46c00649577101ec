#include "base/arch.h"

#include <linux/audit.h>
#include <sys/syscall.h>

const char arch_name[] = "amd64";
const bool arch_code_is_coherent = true;
const uint32_t arch_audit = AUDIT_ARCH_X86_64;

unsigned long arch_vm_type(int kvm)
{
    (void)kvm;
    return 0;
}

long arch_clone3(const struct clone_args *arguments, int (*function)(void *), void *argument)
{
    long result = SYS_clone3;
    __asm__ volatile("syscall\n"
                     "test %%rax, %%rax\n"
                     "jnz 1f\n"
                     "mov %%rbx, %%rdi\n"
                     "call *%%rdx\n"
                     "hlt\n"
                     "1:"
                     : "+a"(result)
                     : "D"(arguments), "S"(sizeof *arguments), "d"(function), "b"(argument)
                     : "rcx", "r11", "cc", "memory");
    return result;
}
