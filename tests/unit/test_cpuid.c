/* The CPUID allowlist, against a stand-in for KVM whose processor has every feature. */
#include <cpuid.h>

#include "monitor/x86/cpuid.h"
#include "tests/unit/support/unit.h"

#define LEVEL(n) ((n) << 5 | 3) /* of a unified cache */

static struct arch_model model, applied;
static struct error error;

static void offer(struct kvm_cpuid2 *table, uint32_t function, uint32_t subleaves)
{
    for (uint32_t index = 0; index < subleaves; index++) {
        bool is_cache = function == 0x4 || function == 0x8000001d;
        uint32_t eax = is_cache ? ~0xffU | LEVEL(index + 1) : ~0U;
        table->entries[table->nent++] =
            (struct kvm_cpuid_entry2){function, index, 0, eax, ~0U, ~0U, ~0U};
    }
}

int ioctl(int fd UNUSED, unsigned long request, ...)
{
    va_list arguments;
    va_start(arguments, request);
    struct kvm_cpuid2 *table = va_arg(arguments, struct kvm_cpuid2 *);
    va_end(arguments);
    if (request == KVM_SET_CPUID2) {
        applied.leaf_count = table->nent;
        memcpy(applied.leaves, table->entries, table->nent * sizeof *table->entries);
        return 0;
    }
    assert_int_equal(request, KVM_GET_SUPPORTED_CPUID);
    table->nent = 0;
    for (uint32_t leaf = 0; leaf <= 0x24; leaf++) {
        offer(table, leaf, leaf == 0xd ? 20 : leaf == 0x4 || leaf == 0x7 || leaf == 0xb ? 3 : 1);
        offer(table, 0x80000000 + leaf, leaf == 0x1d ? 3 : 1);
    }
    return 0;
}

/* A leaf that is missing reads as zeros. */
static struct kvm_cpuid_entry2 leaf(uint32_t function, uint32_t index)
{
    for (uint32_t i = 0; i < applied.leaf_count; i++)
        if (applied.leaves[i].function == function && applied.leaves[i].index == index)
            return applied.leaves[i];
    return (struct kvm_cpuid_entry2){0};
}

static void build(unsigned cpus, unsigned id)
{
    assert_true(cpuid_build(&model, -1, cpus, &error) && cpuid_apply(&model, -1, id, &error));
}

TEST(test_guest_sees_what_numerical_code_needs)
{
    build(1, 0);
    assert_true(leaf(0x1, 0).ecx & bit_AVX && leaf(0x1, 0).ecx & bit_FMA);
    assert_true(leaf(0x7, 0).ebx & bit_AVX2 && leaf(0x7, 0).ebx & bit_AVX512F);
    assert_true(leaf(0x80000001, 0).edx & bit_LM);
}

TEST(test_guest_cannot_nest)
{
    build(1, 0);
    assert_false(leaf(0x1, 0).ecx & (BIT(5) | BIT(6))); /* VMX, SMX */
    assert_false(leaf(0x80000001, 0).ecx & BIT(2));     /* SVM */
    assert_null(cpuid_find(&model, 0x8000000a));
}

TEST(test_guest_has_no_performance_counters)
{
    build(1, 0);
    assert_null(cpuid_find(&model, 0xa));
    assert_null(cpuid_find(&model, 0x80000022));
    assert_false(leaf(0x1, 0).ecx & BIT(15));                              /* PDCM */
    assert_false(leaf(0x7, 0).ebx & BIT(25));                              /* processor trace */
    assert_false(leaf(0x80000001, 0).ecx & (BIT(10) | BIT(23) | BIT(24))); /* IBS, counters */
}

TEST(test_guest_has_no_state_that_a_snapshot_would_lose)
{
    build(1, 0);
    assert_false(leaf(0x7, 0).edx & (BIT(22) | BIT(24) | BIT(25)));        /* AMX */
    assert_false(leaf(0x7, 0).ecx & BIT(7) || leaf(0x7, 0).edx & BIT(20)); /* CET */
    assert_false(leaf(0x7, 0).ecx & BIT(3));                               /* protection keys */
    assert_int_equal(leaf(0xd, 0).eax, 0xe7);
    assert_int_equal(leaf(0xd, 0).edx | leaf(0xd, 1).ecx | leaf(0xd, 1).edx, 0);
    for (uint32_t component = 8; component < 20; component++)
        assert_int_equal(leaf(0xd, component).eax, 0);
}

TEST(test_no_leaf_lies_beyond_the_last_that_is_announced)
{
    build(1, 0);
    assert_int_equal(leaf(0x0, 0).eax, 0xd);
    for (uint32_t i = 0; i < model.leaf_count; i++)
        assert_true(model.leaves[i].function <= leaf(model.leaves[i].function & BIT(31), 0).eax);
}

TEST(test_topology_is_one_socket_of_cores_with_one_thread)
{
    build(5, 4);
    assert_int_equal(leaf(0x1, 0).ebx >> 16, 4 << 8 | 8);
    assert_int_equal(leaf(0xb, 0).ebx, 1);
    assert_int_equal(leaf(0xb, 1).ebx, 5);
    assert_int_equal(leaf(0xb, 1).eax, 3);
    assert_int_equal(leaf(0xb, 1).edx, 4);
    assert_int_equal(leaf(0xb, 2).ecx >> 8, 0);
    assert_int_equal(leaf(0x80000008, 0).ecx, 3 << 12 | 4);
    assert_int_equal(leaf(0x8000001e, 0).eax, 4);
}

TEST(test_only_the_third_level_of_cache_is_shared)
{
    build(4, 0);
    for (uint32_t index = 0; index < 3; index++) {
        assert_int_equal(leaf(0x4, index).eax >> 14 & 0xfff, index == 2 ? 3 : 0);
        assert_int_equal(leaf(0x8000001d, index).eax >> 14, index == 2 ? 3 : 0);
    }
}

TEST(test_guest_goes_on_with_other_caches_and_more_features_but_not_fewer)
{
    build(2, 0);
    struct arch_model other = model;
    other.leaves[cpuid_find(&model, 0x4) - model.leaves].ebx--;
    assert_true(cpuid_covers(&other, &model));
    other.leaves[cpuid_find(&model, 0x7) - model.leaves].ebx &= ~bit_AVX2;
    assert_true(cpuid_covers(&model, &other));
    assert_false(cpuid_covers(&other, &model));

    other = model;
    other.capabilities = ~model.capabilities;
    assert_false(cpuid_covers(&model, &other));
    other.capabilities = UINT64_MAX;
    assert_true(cpuid_covers(&other, &model));

    other = model;
    other.leaves[cpuid_find(&model, 0x1) - model.leaves].eax ^= BIT(4); /* the model's number */
    assert_false(cpuid_covers(&model, &other) || cpuid_covers(&other, &model));
}

TEST(test_models_may_differ_in_how_many_caches_they_have)
{
    build(2, 0);
    struct arch_model other = model;
    size_t cache = (size_t)(cpuid_find(&model, 0x4) - model.leaves);
    other.leaf_count--;
    memmove(&other.leaves[cache], &other.leaves[cache + 1],
            (other.leaf_count - cache) * sizeof *other.leaves);
    assert_true(cpuid_covers(&model, &other) && cpuid_covers(&other, &model));
    other.leaf_count--;
    assert_true(cpuid_covers(&model, &other));
    assert_false(cpuid_covers(&other, &model));
    other.leaf_count = UINT32_MAX;
    assert_false(cpuid_covers(&model, &other));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_guest_sees_what_numerical_code_needs),
        cmocka_unit_test(test_guest_cannot_nest),
        cmocka_unit_test(test_guest_has_no_performance_counters),
        cmocka_unit_test(test_guest_has_no_state_that_a_snapshot_would_lose),
        cmocka_unit_test(test_no_leaf_lies_beyond_the_last_that_is_announced),
        cmocka_unit_test(test_topology_is_one_socket_of_cores_with_one_thread),
        cmocka_unit_test(test_only_the_third_level_of_cache_is_shared),
        cmocka_unit_test(test_guest_goes_on_with_other_caches_and_more_features_but_not_fewer),
        cmocka_unit_test(test_models_may_differ_in_how_many_caches_they_have),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
