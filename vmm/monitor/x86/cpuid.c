#include "monitor/x86/cpuid.h"

#include <asm/kvm_para.h>
#include <cpuid.h>
#include <string.h>

#define ALL UINT32_MAX
#define ANY UINT32_MAX /* subleaf */
#define BITS(low, high) ((ALL >> (31 - (high))) & (ALL << (low)))

#define LAST_BASIC 0xd
#define LAST_EXTENDED 0x80000021
#define XSTATE_AVX512 0xe7 /* x87, SSE, AVX, and the three parts of AVX-512 */

/* A leaf or a bit that is not here reads as 0. That leaves out VMX, SVM, the PMU, AMX,
 * CET, TSX, SGX, protection keys, MWAIT and whatever processors gain next. It also leaves
 * out the invariant TSC, so that the guest keeps time by kvm-clock, which can be restored. */
static const struct leaf {
    uint32_t function, index;
    uint32_t eax, ebx, ecx, edx;
    bool describes_caches; /* such leaves can differ among the cores of one host */
} allowed[] = {
    {0x0, ANY, ALL, ALL, ALL, ALL},
    {0x1, ANY, ALL, BITS(8, 15),
     /* SSE3 PCLMUL, SSSE3, FMA CX16, PCID, SSE4 x2APIC MOVBE POPCNT, AES XSAVE, AVX F16C RDRAND */
     BITS(0, 1) | BIT(9) | BITS(12, 13) | BIT(17) | BITS(19, 23) | BITS(25, 26) | BITS(28, 30),
     /* FPU to APIC, SEP to PSE36, CLFLUSH, MMX FXSR SSE SSE2 self-snoop */
     BITS(0, 9) | BITS(11, 17) | BIT(19) | BITS(23, 27)},
    {0x2, ANY, ALL, ALL, ALL, ALL, true},
    {0x4, ANY, BITS(0, 13), ALL, ALL, ALL, true},
    {0x6, ANY, .eax = BIT(2)}, /* the APIC timer always runs, so no other is needed */
    {0x7, 0, ALL,
     /* FSGSBASE TSC_ADJUST, BMI1, AVX2 to INVPCID, no FCS/FDS, AVX-512 F to IFMA with RDSEED
      * ADX SMAP, CLFLUSHOPT CLWB, AVX-512 CD SHA BW VL */
     BITS(0, 1) | BIT(3) | BITS(5, 10) | BIT(13) | BITS(16, 21) | BITS(23, 24) | BITS(28, 31),
     /* VBMI UMIP, VBMI2, GFNI to BITALG, VPOPCNTDQ, RDPID */
     BITS(1, 2) | BIT(6) | BITS(8, 12) | BIT(14) | BIT(22),
     /* FSRM, VP2INTERSECT, MD_CLEAR, SERIALIZE, FP16, IBRS STIBP L1D_FLUSH ARCH_CAP, SSBD */
     BIT(4) | BIT(8) | BIT(10) | BIT(14) | BIT(23) | BITS(26, 29) | BIT(31)},
    {0x7, 1, .eax = BITS(4, 5) | BITS(10, 12)}, /* AVX-VNNI BF16, fast short strings */
    {0x7, 2, .edx = BITS(0, 5)},                /* controls of speculation */
    {0xd, 0, XSTATE_AVX512, ALL, ALL},
    {0xd, 1, BITS(0, 3), ALL}, /* XSAVEOPT to XSAVES, with no supervisor state */
    {0xd, 2, ALL, ALL, ALL},
    {0xd, 5, ALL, ALL, ALL},
    {0xd, 6, ALL, ALL, ALL},
    {0xd, 7, ALL, ALL, ALL},
    {KVM_CPUID_SIGNATURE, ANY, ALL, ALL, ALL, ALL},
    {KVM_CPUID_FEATURES, ANY,
     .eax = BIT(KVM_FEATURE_CLOCKSOURCE2) | BIT(KVM_FEATURE_CLOCKSOURCE_STABLE_BIT) |
            BIT(KVM_FEATURE_NOP_IO_DELAY) | BIT(KVM_FEATURE_PV_EOI) | BIT(KVM_FEATURE_PV_UNHALT) |
            BIT(KVM_FEATURE_PV_SEND_IPI)},
    {0x80000000, ANY, ALL, ALL, ALL, ALL},
    {0x80000001, ANY, ALL, 0,
     /* LAHF CMP_LEGACY, CR8 to PREFETCHW, topology extensions */
     BITS(0, 1) | BITS(4, 8) | BIT(22),
     /* as leaf 1 with SYSCALL, NX, MMX extensions to RDTSCP with 1 GiB pages, long mode */
     BITS(0, 9) | BITS(11, 17) | BIT(20) | BITS(22, 27) | BIT(29)},
    {0x80000002, ANY}, /* the brand, which KVM leaves to us */
    {0x80000003, ANY},
    {0x80000004, ANY},
    {0x80000005, ANY, ALL, ALL, ALL, ALL, true},
    {0x80000006, ANY, ALL, ALL, ALL, ALL, true},
    {0x80000008, ANY, BITS(0, 23),
     /* CLZERO, XSAVEERPTR, and AMD's controls of speculation */
     BIT(0) | BIT(2) | BIT(12) | BITS(14, 15) | BIT(17) | BITS(24, 26) | BITS(28, 30)},
    {0x8000001d, ANY, BITS(0, 13), ALL, ALL, ALL, true},
    {0x8000001e, ANY},
    /* Serializing LFENCE, VERW, null selectors, automatic IBRS; SRSO; TSA */
    {0x80000021, ANY, BIT(0) | BIT(2) | BITS(5, 6) | BIT(8) | BITS(27, 30), 0, BITS(1, 2)},
};

/* struct kvm_cpuid2, with room for KVM_MAX_CPUID_ENTRIES. */
struct table {
    uint32_t count, padding;
    struct kvm_cpuid_entry2 entries[256];
};

static const struct leaf *find_allowed(const struct kvm_cpuid_entry2 *entry)
{
    for (const struct leaf *leaf = allowed; leaf < allowed + COUNT(allowed); leaf++)
        if (leaf->function == entry->function &&
            (leaf->index == ANY || leaf->index == entry->index))
            return leaf;
    return NULL;
}

/* Sets the fields that the monitor decides, such as the topology. `id_bits` is how many bits it
 * takes to number the cores. */
static void describe(struct kvm_cpuid_entry2 *entry, unsigned cpus, unsigned id_bits)
{
    uint32_t last_id = BIT(id_bits) - 1;
    switch (entry->function) {
    case 0x0:
        entry->eax = MIN(entry->eax, LAST_BASIC);
        break;
    case 0x1:
        entry->ebx |= BIT(id_bits) << 16;
        entry->ecx |= BIT(24) | BIT(31);      /* TSC deadline timer, hypervisor */
        entry->edx |= cpus > 1 ? BIT(28) : 0; /* the count in EBX is valid */
        break;
    case 0x4:
    case 0x8000001d: /* only the third level is shared */
        if ((entry->eax >> 5 & 7) == 3)
            entry->eax |= last_id << 14;
        if (entry->function == 0x4 && entry->eax)
            entry->eax |= last_id << 26;
        break;
    case 0x80000000:
        entry->eax = MIN(entry->eax, LAST_EXTENDED);
        break;
    case 0x80000002 ... 0x80000004:
        __cpuid(entry->function, entry->eax, entry->ebx, entry->ecx, entry->edx);
        break;
    case 0x80000008:
        entry->ecx = id_bits << 12 | (cpus - 1);
        break;
    default:
        break;
    }
}

bool cpuid_build(struct arch_model *model, int system, unsigned cpus, struct error *error)
{
    struct table host;
    host.count = COUNT(host.entries);
    if (!kvm_call(system, KVM_GET_SUPPORTED_CPUID, &host, error))
        return false;

    unsigned id_bits = 0;
    while (BIT(id_bits) < cpus)
        id_bits++;
    /* Leaf 0xb: one thread a core, `cpus` cores, and the end of the list. */
    *model = (struct arch_model){
        .leaves = {{0xb, 0, KVM_CPUID_FLAG_SIGNIFCANT_INDEX, 0, 1, 1 << 8 | 0},
                   {0xb, 1, KVM_CPUID_FLAG_SIGNIFCANT_INDEX, id_bits, cpus, 2 << 8 | 1},
                   {0xb, 2, KVM_CPUID_FLAG_SIGNIFCANT_INDEX, 0, 0, 2}},
        .leaf_count = 3,
    };
    for (const struct kvm_cpuid_entry2 *from = host.entries; from < host.entries + host.count;
         from++) {
        const struct leaf *leaf = find_allowed(from);
        if (!leaf)
            continue;
        if (model->leaf_count == X86_MAX_LEAVES)
            return fail(error, "this processor has more CPUID leaves than mvbox has room for");
        struct kvm_cpuid_entry2 *entry = &model->leaves[model->leaf_count++];
        *entry = (struct kvm_cpuid_entry2){from->function,        from->index,
                                           from->flags,           from->eax & leaf->eax,
                                           from->ebx & leaf->ebx, from->ecx & leaf->ecx,
                                           from->edx & leaf->edx};
        describe(entry, cpus, id_bits);
    }
    return true;
}

bool cpuid_apply(const struct arch_model *model, int fd, unsigned id, struct error *error)
{
    struct table table;
    table.count = model->leaf_count;
    table.padding = 0;
    memcpy(table.entries, model->leaves, sizeof model->leaves);
    for (struct kvm_cpuid_entry2 *entry = table.entries; entry < table.entries + table.count;
         entry++) {
        if (entry->function == 0x1)
            entry->ebx |= id << 24;
        else if (entry->function == 0xb)
            entry->edx = id;
        else if (entry->function == 0x8000001e)
            entry->eax = entry->ebx = id;
    }
    return kvm_call(fd, KVM_SET_CPUID2, &table, error);
}

const struct kvm_cpuid_entry2 *cpuid_find(const struct arch_model *model, uint32_t function)
{
    for (uint32_t i = 0; i < model->leaf_count; i++)
        if (model->leaves[i].function == function)
            return &model->leaves[i];
    return NULL;
}

/* An update of the host's kernel or microcode adds features in these leaves, and may add leaves. */
static bool leaf_covers(const struct kvm_cpuid_entry2 *now, struct kvm_cpuid_entry2 seen)
{
    bool counts_leaves = seen.function == 0x80000000 || (seen.function == 0x7 && seen.index == 0);
    if (counts_leaves)
        seen.eax = now->eax;
    if (seen.function == 0x80000008)
        seen.ebx |= now->ebx;
    if (seen.function == 0x7 || seen.function == KVM_CPUID_FEATURES ||
        seen.function == 0x80000021) {
        seen.eax |= now->eax;
        seen.ebx |= now->ebx;
        seen.ecx |= now->ecx;
        seen.edx |= now->edx;
    }
    seen.flags = now->flags;
    return memcmp(now, &seen, sizeof seen) == 0;
}

/* KVM reports the caches of whichever core it is asked on, with one leaf for each. Some cores of
 * a Meteor Lake have no third level, so even the number of those leaves may differ. */
bool cpuid_covers(const struct arch_model *now, const struct arch_model *seen)
{
    if (seen->leaf_count > X86_MAX_LEAVES || seen->capabilities & ~now->capabilities)
        return false;
    for (uint32_t i = 0; i < seen->leaf_count; i++) {
        const struct leaf *leaf = find_allowed(&seen->leaves[i]);
        bool is_covered = leaf && leaf->describes_caches;
        for (uint32_t j = 0; !is_covered && j < now->leaf_count; j++)
            is_covered = leaf_covers(&now->leaves[j], seen->leaves[i]);
        if (!is_covered)
            return false;
    }
    return true;
}
