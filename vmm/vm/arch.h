/* What starting a VM needs to know of the host's architecture. Its folder defines these. */
#pragma once

#include "base/error.h"

#define OR_EMULATE ". To try mvbox without it, slowly, pass --accel emulated"
#define no_kvm(error, text) fail_as(error, ERROR_NO_KVM, text OR_EMULATE)

/* Fails with ERROR_NO_KVM if the host shows, before /dev/kvm is opened, that it has no hardware
 * virtualization to offer. */
bool arch_check_kvm(struct error *error);

/* Sets the error for a host on which /dev/kvm is missing, and returns false. */
bool arch_explain_no_kvm(struct error *error);

/* A number that differs between models of processor. */
uint64_t arch_processor_model(void);

/* The keys in /proc/cpuinfo of the lines that name the processor, with NULL after the last. */
extern const char *const arch_processor_keys[];

/* The options that a guest's kernel needs on this architecture, with an empty one after the last.
 */
extern const struct kernel_need {
    const char *options, *reason;
} arch_kernel_needs[];

/* The text of the architecture's guest/hardening.config. */
extern const char arch_hardening[] __attribute__((visibility("hidden")));

/* A kernel for the emulated host, with QEMU's -machine for it, and more of its command line. */
struct host_kernel {
    const char *path, *initramfs, *machine, *arguments;
};

/* The machine that QEMU emulates, both for --accel emulated and for scripts/with-kvm. */
extern const struct emulated_machine {
    const char *qemu, *package; /* the program, and Debian's package of it */
    const char *cpu;
    const char *console;           /* the argument that sends the kernel's log to the serial port */
    struct host_kernel kernels[2]; /* the better one first; the second may be missing */
} arch_emulated;

/* Writes the part of the kernel's command line that every emulated host needs. */
#define EMULATED_ARGUMENTS_SIZE 256
const char *arch_emulated_arguments(char text[EMULATED_ARGUMENTS_SIZE]);
