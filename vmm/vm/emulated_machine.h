/* The machine that QEMU emulates, both for --accel emulated and for scripts/with-kvm. */
#pragma once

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
#define EMULATED_CPU                                                                               \
    /* OpenBLAS chooses its code by the family. For this one, it needs no AVX and no 3DNow. */     \
    "base,vendor=AuthenticAMD,family=16,model=2,stepping=3,model-id=mvbox emulated processor"      \
    ",min-level=0xd,min-xlevel=0x8000000a" /* What every x86-64 processor has. */                  \
    ",+fpu,+de,+pse,+tsc,+msr,+pae,+mce,+cx8,+apic,+sep,+mtrr,+pge,+mca,+cmov,+pat,+pse36"         \
    ",+clflush,+mmx,+fxsr,+sse,+sse2,+syscall,+nx,+lm"    /* x86-64-v2. */                         \
    ",+cx16,+lahf-lm,+popcnt,+pni,+ssse3,+sse4.1,+sse4.2" /* Cryptography, and entropy for the     \
                                                             kernels. */                           \
    ",+aes,+pclmulqdq,+rdrand"                            /* What only kernels use. */             \
    ",+hypervisor,+xsave,+xsaveopt,+fsgsbase,+smep,+smap,+umip,+pdpe1gb,+rdtscp,+arat" /* AMD-V    \
                                                                                          with     \
                                                                                          nested   \
                                                                                          paging,  \
                                                                                          for KVM. \
                                                                                        */         \
    ",+svm,+npt,+vgif,+svme-addr-chk"

/* The part of the kernel's command line that every emulated host needs. It is a format that
 * takes tsc_khz(). */
#define EMULATED_KERNEL_ARGUMENTS                                                                  \
    "loglevel=3 reboot=t panic=-1 tsc_early_khz=%" PRIu64                                          \
    " tsc=reliable no_timer_check swiotlb=noforce"
