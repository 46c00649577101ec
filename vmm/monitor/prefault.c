#include "monitor/prefault.h"

#include <linux/kvm.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "monitor/pagemap.h"

#ifndef KVM_PRE_FAULT_MEMORY
struct kvm_pre_fault_memory {
    uint64_t gpa, size, flags, padding[5];
};
#define KVM_PRE_FAULT_MEMORY _IOWR(KVMIO, 0xd5, struct kvm_pre_fault_memory)
#endif

/* Mapping this much that nobody needs costs about as much as one more system call. */
#define MAX_GAP (8 * PAGE)
/* Up to this many pages, their faults cost no more than the call that would spare them. */
#define MAX_TOUCHED 4

struct runs {
    struct page_run *all;
    uint32_t count;
};

static uint64_t run_end(const struct page_run *run)
{
    return run->address + run->pages * PAGE;
}

/* Once the list is full, further pages are left out, and fault when the guest touches them. */
static void add_page(struct runs *runs, uint64_t address, bool written)
{
    struct page_run *last = runs->count ? &runs->all[runs->count - 1] : NULL;
    if (last && run_end(last) == address && last->written == written)
        last->pages++;
    else if (runs->count < PREFAULT_MAX_RUNS)
        runs->all[runs->count++] = (struct page_run){address, 1, written};
}

/* A page has been written if it is anonymous and mapped by this process alone. */
static bool add_block(struct runs *runs, const uint8_t *block, uint64_t address, int pagemap)
{
    uint64_t entries[BLOCK_PAGES];
    if (!pagemap_read(pagemap, block, entries))
        return false;
    for (size_t i = 0; i < BLOCK_PAGES; i++)
        if (entries[i] & PAGEMAP_PRESENT)
            add_page(runs, address + i * PAGE,
                     (entries[i] & (PAGEMAP_FILE | PAGEMAP_EXCLUSIVE)) == PAGEMAP_EXCLUSIVE);
    return true;
}

bool prefault_record(int fd, uint64_t offset, uint32_t *count, const struct memory *memory,
                     int pagemap, struct error *error)
{
    autofree struct page_run *all = must(calloc(PREFAULT_MAX_RUNS, sizeof *all));
    struct runs runs = {all};
    bool read = true;
    for (uint64_t at = 0; read && at < memory->size; at += HUGE_PAGE)
        read = add_block(&runs, memory->ram + at, memory_address(at), pagemap);
    for (uint64_t at = 0; read && at < memory->image_size; at += HUGE_PAGE)
        read = add_block(&runs, memory->image + at, memory->image_address + at, pagemap);
    *count = runs.count;
    return (read && io_write_at(fd, all, runs.count * sizeof *all, offset)) ||
           fail_errno(error, "cannot write the snapshot's list of pages");
}

/* The host's address of a run, or NULL unless all of it lies in RAM or in the image. */
static void *find_run(const struct page_run *run, const struct memory *memory)
{
    uint64_t size = run->pages * PAGE, offset = run->address - memory->image_address;
    return range_within(offset, size, memory->image_size) ? memory->image + offset
                                                          : memory_span(memory, run->address, size);
}

/* Copies the pages of a run that was written. A page that madvise() fails to map faults when the
 * guest touches it. */
static void copy_run(const struct page_run *run, const struct memory *memory)
{
    volatile uint8_t *ram = memory_span(memory, run->address, run->pages * PAGE);
    if (ram && run->pages <= MAX_TOUCHED)
        /* Each byte is swapped out and put back, because a load first would fault twice. */
        for (size_t at = 0; at < run->pages * PAGE; at += PAGE)
            ram[at] = __atomic_exchange_n(&ram[at], 0, __ATOMIC_RELAXED);
    else
        madvise(find_run(run, memory), run->pages * PAGE, MADV_POPULATE_WRITE);
}

/* Returns the run at *index, joined with those that follow it closely, and steps over them all. */
static struct page_run join_runs(const struct runs *runs, uint32_t *index)
{
    struct page_run joined = runs->all[*index];
    while (++*index < runs->count && runs->all[*index].address <= run_end(&joined) + MAX_GAP)
        joined.pages = (uint32_t)((run_end(&runs->all[*index]) - joined.address) / PAGE);
    return joined;
}

/* Returns false if this KVM cannot do it. KVM maps a page as writable if the host's is. */
static bool map_into_guest(const struct runs *runs, int cpu)
{
    for (uint32_t i = 0; i < runs->count;) {
        struct page_run run = join_runs(runs, &i);
        struct kvm_pre_fault_memory range = {run.address, run.pages * PAGE};
        if (ioctl(cpu, KVM_PRE_FAULT_MEMORY, &range) < 0 && errno != EFAULT)
            return false;
    }
    return true;
}

static void map_into_process(const struct runs *runs, const struct memory *memory)
{
    for (uint32_t i = 0; i < runs->count;) {
        struct page_run run = join_runs(runs, &i);
        void *start = find_run(&run, memory);
        if (start)
            madvise(start, run.pages * PAGE, MADV_POPULATE_READ);
    }
}

bool prefault_apply(int fd, uint64_t offset, uint32_t count, const struct memory *memory, int cpu,
                    struct error *error)
{
    autofree struct page_run *all = must(calloc(MIN(count, PREFAULT_MAX_RUNS) + 1, sizeof *all));
    bool valid = count <= PREFAULT_MAX_RUNS && io_read_at(fd, all, count * sizeof *all, offset);
    for (uint32_t i = 0; valid && i < count; i++)
        valid = (i == 0 || all[i].address >= run_end(&all[i - 1])) && find_run(&all[i], memory);
    if (!valid)
        return fail_as(error, ERROR_SNAPSHOT, "the snapshot's list of pages is damaged");

    const struct runs runs = {all, count};
    for (uint32_t i = 0; i < count; i++)
        if (all[i].written)
            copy_run(&all[i], memory);
    /* Without KVM's help the guest still exits for each page, but the host then has it ready. */
    if (!map_into_guest(&runs, cpu))
        map_into_process(&runs, memory);
    return true;
}
