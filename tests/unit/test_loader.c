/* Loading a kernel and an initramfs that may be damaged. */
#include <zstd.h>

#include "monitor/arch.h"
#include "tests/unit/support/ram.h"
#include "tests/unit/support/unit.h"

#define RAM_SIZE (8 * MIB)

static struct kernel {
    Elf64_Ehdr header;
    Elf64_Phdr segment;
    char code[8];
} kernel;
static char packed[512];
static size_t packed_size;
static struct memory memory;
static struct loaded loaded;
static struct error error;

static void reset(void)
{
    kernel = (struct kernel){{{ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64},
                              ET_EXEC,
                              ARCH_ELF_MACHINE,
                              .e_entry = 2 * MIB,
                              .e_phoff = offsetof(struct kernel, segment),
                              .e_phentsize = sizeof kernel.segment,
                              .e_phnum = 1},
                             {PT_LOAD, .p_offset = offsetof(struct kernel, code),
                              .p_paddr = 2 * MIB, .p_filesz = 8, .p_memsz = PAGE},
                             "code"};
    packed_size = ZSTD_compress(packed, sizeof packed, "archive", sizeof "archive", 1);
}

static bool load(void)
{
    autoclose int kernel_file = scratch_file(&kernel, sizeof kernel);
    autoclose int initramfs = scratch_file(packed, packed_size);
    return loader_load(&loaded, &memory, kernel_file, initramfs, &error);
}

#define assert_refused(change, words)                                                              \
    do {                                                                                           \
        reset();                                                                                   \
        change;                                                                                    \
        assert_false(load());                                                                      \
        assert_error(error, ERROR_IMAGE, words);                                                   \
    } while (0)

TEST(test_padded_initramfs_is_unpacked_after_the_kernel)
{
    reset();
    packed_size = sizeof packed;
    assert_true(load());
    assert_string_equal((char *)memory.ram + loaded.entry, "code");
    assert_int_equal(loaded.initramfs, 4 * MIB);
    assert_string_equal((char *)memory.ram + loaded.initramfs, "archive");
}

TEST(test_damaged_kernel_is_refused)
{
    assert_refused(kernel.header.e_machine = EM_AARCH64, "not an uncompressed vmlinux");
    assert_refused(kernel.header.e_entry += PAGE, "entry point");
    assert_refused(kernel.segment.p_filesz++, "cut short");
    assert_refused(kernel.segment.p_memsz = 1, "impossible address");
    assert_refused(kernel.segment.p_memsz = UINT64_MAX, "impossible address");
    assert_refused(kernel.segment.p_paddr = 0, "impossible address");
}

TEST(test_damaged_initramfs_is_refused)
{
    assert_refused(packed_size--, "damaged");
    assert_refused(packed_size = 0, "damaged");
}

TEST(test_what_does_not_fit_asks_for_more_memory)
{
    assert_refused(kernel.segment.p_memsz = RAM_SIZE, "raise --memory");
    assert_refused(kernel.segment.p_memsz = RAM_SIZE - 2 * MIB, "raise --memory");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_padded_initramfs_is_unpacked_after_the_kernel),
        cmocka_unit_test(test_damaged_kernel_is_refused),
        cmocka_unit_test(test_damaged_initramfs_is_refused),
        cmocka_unit_test(test_what_does_not_fit_asks_for_more_memory),
    };
    ram_open(&memory, RAM_SIZE);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
