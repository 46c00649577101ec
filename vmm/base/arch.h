/* What every program may need of the processor's architecture. Its folder defines these. */
#pragma once

#include <linux/sched.h>

#include "base/util.h"

/* The architecture's name in OCI and in Debian: "amd64" or "arm64". */
extern const char arch_name[];
/* That of an image or a save that names none, as none did before there was a second. */
#define ARCH_UNNAMED "amd64"

/* Whether the processor fetches code that has just been written, with no cache upkeep. */
extern const bool arch_code_is_coherent;

/* How seccomp names the architecture's own system calls. */
extern const uint32_t arch_audit;

/* The argument of KVM_CREATE_VM. `kvm` is /dev/kvm. */
unsigned long arch_vm_type(int kvm);

/* clone3() with a stack of the child's own. libc has no wrapper for that, and syscall() will not
 * do: the child could not return from it. The child calls `function`, which must not return. The
 * parent gets its pid, or a negative errno. */
long arch_clone3(const struct clone_args *arguments, int (*function)(void *), void *argument);
