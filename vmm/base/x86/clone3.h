/* clone3() with a stack of the child's own. libc has no wrapper for that, and syscall() will not
 * do: the child could not return from it. */
#pragma once

#include <linux/sched.h>
#include <sys/syscall.h>

#include "base/util.h"

/* The child calls `function`, which must not return. The parent gets its pid, or -1 with errno. */
static inline pid_t clone3_call(const struct clone_args *arguments, int (*function)(void *),
                                void *argument)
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
    errno = result < 0 ? (int)-result : errno;
    return result < 0 ? -1 : (pid_t)result;
}
