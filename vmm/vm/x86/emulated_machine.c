/* The x86-64 machine that QEMU emulates. */
#include <inttypes.h>
#include <stdio.h>

#include "vm/arch.h"
#include "vm/supervisor.h"
#include "vm/x86/tsc.h"

/* The processor is x86-64-v2, which images need, and little more. It is a list of what is
 * known to work, so that a new QEMU adds nothing unseen. tests/e2e/test_answers.py compares
 * its answers with those of the real processor: run that before adding a feature.
 *
 * These are left out, because QEMU 7.2 computes wrong results with them and says nothing:
 *   AVX, AVX2   a gather whose index is in xmm4 or ymm4 ignores the index. VZEROALL, VPERM2I128
 *               and VINSERTI128 are right only in later updates. FMA and F16C need AVX.
 *   BMI1, BMI2  BEXTR, BZHI and the carry flag of BLSI, BLSMSK and BLSR were wrong in 7.2.0.
 *   ADX         so was ADOX followed by ADCX, which big-number arithmetic uses.
 * Five-level paging and ERMS are left out because they are slow to emulate. */
static const char processor[] =
    /* OpenBLAS chooses its code by the family. For this one, it needs no AVX and no 3DNow. */
    "base,vendor=AuthenticAMD,family=16,model=2,stepping=3,model-id=mvbox emulated processor"
    ",min-level=0xd,min-xlevel=0x8000000a"
    /* What every x86-64 processor has. */
    ",+fpu,+de,+pse,+tsc,+msr,+pae,+mce,+cx8,+apic,+sep,+mtrr,+pge,+mca,+cmov,+pat,+pse36"
    ",+clflush,+mmx,+fxsr,+sse,+sse2,+syscall,+nx,+lm"
    /* x86-64-v2. */
    ",+cx16,+lahf-lm,+popcnt,+pni,+ssse3,+sse4.1,+sse4.2"
    /* Cryptography, and entropy for the kernels. */
    ",+aes,+pclmulqdq,+rdrand"
    /* What only kernels use. */
    ",+hypervisor,+xsave,+xsaveopt,+fsgsbase,+smep,+smap,+umip,+pdpe1gb,+rdtscp,+arat"
    /* AMD-V with nested paging, for KVM. */
    ",+svm,+npt,+vgif,+svme-addr-chk";

/* Debian's kernel starts a third sooner without the parts that the monitor never uses. */
static const char stock_arguments[] =
    "mitigations=off nokaslr rodata=off init_on_alloc=0 lsm=landlock audit=0 nowatchdog pci=off "
    "ipv6.disable=1 8250.nr_uarts=0 debugfs=off cryptomgr.notests initcall_blacklist="
    "load_system_certificate_list,init_ima,init_evm,init_encrypted,jent_mod_init,"
    "crypto_kdf108_init,blake2s_mod_init,bpf_tcp_ca_kfunc_init,bpf_dummy_struct_ops_init,"
    "bpf_prog_test_run_init,tracer_init_tracefs,trace_eval_init,init_kprobes,init_kprobe_trace,"
    "slab_late_init,slab_sysfs_init,param_sysfs_builtin_init,hugetlb_init,cec_init";

const struct emulated_machine arch_emulated = {
    .qemu = "qemu-system-x86_64",
    .package = "qemu-system-x86",
    .cpu = processor,
    .console = "earlyprintk=serial,ttyS0,keep",
    /* This one is compiled for the purpose. */
    .kernels[0] = {PATH_HOST_KERNEL, PATH_HOST_INITRAMFS, "microvm,acpi=off", ""},
    /* `make run` takes Debian's so as not to compile a second. It finds its devices by ACPI. */
    .kernels[1] = {PATH_STOCK_KERNEL, PATH_STOCK_INITRAMFS, "microvm,acpi=on,ioapic2=off",
                   stock_arguments},
};

const char *arch_emulated_arguments(char text[EMULATED_ARGUMENTS_SIZE])
{
    snprintf(text, EMULATED_ARGUMENTS_SIZE,
             "loglevel=3 reboot=t panic=-1 tsc_early_khz=%" PRIu64
             " tsc=reliable no_timer_check swiotlb=noforce",
             tsc_khz());
    return text;
}
