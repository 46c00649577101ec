/* A tiny guest on x86-64. It starts on the page tables that the monitor boots with. */
#include "base/util.h"
#include "tests/guests/guest.h"

void guest_start(void);

void print_byte(char byte)
{
    __asm__ volatile("outb %0, %1" ::"a"(byte), "d"((uint16_t)0x3f8));
}

void store(uint64_t address, uint32_t value)
{
    __asm__ volatile("movl %0, (%1)" ::"r"(value), "r"(address) : "memory");
}

void die(void)
{
    __asm__ volatile("ud2");
}

/* Adds the gigabyte with the device, and the one with the image, to the identity map. */
static void map_more(void)
{
    static _Alignas(4096) uint64_t directories[2][512];
    const uint64_t present_writable = 0x3, huge = 0x80;
    uint64_t *top;
    __asm__("mov %%cr3, %0" : "=r"(top));
    uint64_t *gigabytes = (uint64_t *)(top[0] & ~(PAGE - 1)); // NOLINT(performance-no-int-to-ptr)
    for (uint64_t i = 0; i < 2; i++) {
        for (uint64_t j = 0; j < 512; j++)
            directories[i][j] = ((3 + i) * GIB + j * HUGE_PAGE) | huge | present_writable;
        gigabytes[3 + i] = (uintptr_t)directories[i] | present_writable;
    }
    __asm__ volatile("mov %0, %%cr3" ::"r"(top) : "memory");
}

void guest_start(void)
{
    map_more();
    guest_main();
    for (;;)
        __asm__ volatile("hlt");
}

GUEST(show_memory_type)
{
    uint32_t low, high;
    __asm__ volatile("rdmsr" : "=a"(low), "=d"(high) : "c"(0x2ff));
    print("MTRRdefType ");
    print_hex(low);
    print("\n");
    die();
}
