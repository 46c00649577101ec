/* An arm64 host: its processor, its KVM, and the kernels that it can boot. */
#include <fcntl.h>

#include "base/file/io.h"
#include "vm/arch.h"

#define FIRST_CORE_ID "/sys/devices/system/cpu/cpu0/regs/identification/midr_el1"

const char *const arch_processor_keys[] = {"CPU implementer", "CPU part", NULL};

const struct kernel_need arch_kernel_needs[] = {
    {"ARM64", "the monitor boots arm64 kernels"},
    {"ARM64_4K_PAGES", "an image's blocks are mapped as pages"},
    {"ARM64_PMEM", "the image's files are mapped in place"},
    {"SERIAL_AMBA_PL011_CONSOLE", "the log of a guest that fails"},
    {0},
};

__asm__(".pushsection .rodata\n"
        ".global arch_hardening\n"
        "arch_hardening: .incbin \"kernel-config/arm64/guest/hardening.config\"\n"
        ".byte 0\n"
        ".popsection");

/* A program cannot see whether the processor has EL2, and there is no software KVM to beware of. */
bool arch_check_kvm(struct error *error)
{
    (void)error;
    return true;
}

bool arch_explain_no_kvm(struct error *error)
{
    return no_kvm(error, "there is no /dev/kvm: use a bare-metal host, turn on nested "
                         "virtualization for this VM, or give this container --device /dev/kvm");
}

/* Reading the register itself would give that of whichever core runs this, and cores may differ. */
uint64_t arch_processor_model(void)
{
    char text[32];
    return io_read_text(AT_FDCWD, FIRST_CORE_ID, text, sizeof text) ? strtoull(text, NULL, 16) : 0;
}
