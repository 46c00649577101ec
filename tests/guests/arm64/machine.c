/* A tiny guest on arm64, and the guests that only this architecture has. The file must be linked
 * first, since an Image begins with its header. */
#include "arch_types.h"
#include "tests/guests/guest.h"

/* The bits of a block's descriptor, and its index into MAIR_EL1. */
#define BLOCK 0x701 /* valid, inner shareable and accessed */
#define NORMAL (0 << 2)
#define DEVICE (1 << 2)

/* The stack lies below the Image. Every exception ends the guest. */
__asm__(".text\n"
        ".global guest_start\n"
        "guest_start: b 1f\n"
        ".long 0\n"
        ".quad 0, 0x200000, 0, 0, 0, 0\n"
        ".ascii \"ARM\\x64\"\n"
        ".long 0\n"
        "1: mov x0, 0x200000\n"
        "mov sp, x0\n"
        "adr x0, 2f\n"
        "msr vbar_el1, x0\n"
        "b guest_run\n"
        ".balign 2048\n"
        "2: .rept 16\n"
        "b die\n"
        ".balign 128\n"
        ".endr");

void guest_run(void);

/* The monitor reads the rings through the cache, so the guest must write them that way too. */
static void start_mmu(void)
{
    static const _Alignas(4096) uint64_t gigabytes[8] = {
        BLOCK | NORMAL, [3] = 3 * GIB | BLOCK | DEVICE, IMAGE_ADDRESS | BLOCK | NORMAL};
    const uint64_t write_back = 0xff, mmu_and_caches = 0x1005;
    /* 33 bits of virtual and 36 of physical address, cached walks, and no upper half. */
    const uint64_t control = 31 | 0x3500 | BIT(23) | UINT64_C(1) << 32;
    uint64_t system;
    __asm__ volatile("mrs %0, sctlr_el1" : "=r"(system));
    __asm__ volatile("msr mair_el1, %0; msr tcr_el1, %1; msr ttbr0_el1, %2; isb\n"
                     "msr sctlr_el1, %3; isb" ::"r"(write_back),
                     "r"(control), "r"(gigabytes), "r"(system | mmu_and_caches)
                     : "memory");
}

void guest_run(void)
{
    start_mmu();
    guest_main();
    for (;;)
        __asm__ volatile("wfi");
}

void store(uint64_t address, uint32_t value)
{
    __asm__ volatile("dmb sy; str %w0, [%1]" ::"r"(value), "r"(address) : "memory");
}

void print_byte(char byte)
{
    store(ARM64_SERIAL_ADDRESS, (uint8_t)byte);
}

void die(void)
{
    register uint64_t system_reset __asm__("x0") = 0x84000009; /* of PSCI */
    __asm__ volatile("hvc 0" ::"r"(system_reset));
}

/* The processor does not tell KVM which registers such an instruction stores. */
static void store_pair(uint64_t address)
{
    __asm__ volatile("stp xzr, xzr, [%0]" ::"r"(address) : "memory");
}

GUEST(write_pair_to_image)
{
    store_pair(IMAGE_ADDRESS + 1024);
}

GUEST(write_pair_to_device)
{
    store_pair(ARCH_VIRTIO_ADDRESS);
}

/* Linux does this when it maps a large page of the image as code. */
GUEST(clean_image_from_cache)
{
    __asm__ volatile("dc cvau, %0; dc civac, %0; ic ivau, %0" ::"r"(IMAGE_ADDRESS) : "memory");
    print("cleaned\n");
    die();
}

GUEST(use_pmu)
{
    uint64_t features, cycles;
    __asm__ volatile("mrs %0, id_aa64dfr0_el1" : "=r"(features));
    print("PMUVer ");
    print_hex(features >> 8 & 0xf);
    print("\n");
    __asm__ volatile("mrs %0, pmccntr_el0" : "=r"(cycles));
    print("counted cycles\n");
    die();
}
