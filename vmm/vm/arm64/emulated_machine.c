/* The arm64 machine that QEMU emulates. Its kernel is Debian's. */
#include <string.h>

#include "vm/arch.h"
#include "vm/supervisor.h"

#define MACHINE "virt,virtualization=on,gic-version=3,its=off"

/* The kernel starts sooner without the parts that the monitor never uses. */
static const char stock_arguments[] =
    "mitigations=off nokaslr init_on_alloc=0 lsm=landlock audit=0 nowatchdog ipv6.disable=1 "
    "debugfs=off cryptomgr.notests";

const struct emulated_machine arch_emulated = {
    .qemu = "qemu-system-aarch64",
    .package = "qemu-system-arm",
    /* The core of Graviton2 and Ampere Altra. A newer QEMU adds nothing unseen to a real model, and
     * this one lacks SVE and pointer authentication, which are slow to emulate. */
    .cpu = "neoverse-n1",
    .console = "console=ttyAMA0",
    .kernels[0] = {PATH_HOST_KERNEL, PATH_HOST_INITRAMFS, MACHINE, stock_arguments},
};

const char *arch_emulated_arguments(char text[EMULATED_ARGUMENTS_SIZE])
{
    static const char arguments[] = "loglevel=3 panic=-1 rodata=off swiotlb=noforce cma=0";
    return memcpy(text, arguments, sizeof arguments);
}
