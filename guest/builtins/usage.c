#include "guest/builtins/usage.h"

#include <fcntl.h>
#include <string.h>
#include <sys/statvfs.h>

#include "base/file/io.h"
#include "guest/builtins/builtin.h"
#include "proto/builtin.h"

#define CPU_SAMPLE_US 250000

/* The first columns of /proc/stat. */
enum column {
    USER,
    NICE,
    SYSTEM,
    IDLE,
    IO_WAIT,
    IRQ,
    SOFT_IRQ,
    STEAL,
    COLUMNS
};

struct cpu_times {
    uint64_t busy, all;
};

static struct cpu_times read_cpu_times(void)
{
    char text[256] = "", *next = text + strlen("cpu");
    struct cpu_times times = {0};
    io_read_text(AT_FDCWD, "/proc/stat", text, sizeof text);
    for (enum column column = USER; column < COLUMNS; column++) {
        uint64_t ticks = strtoull(next, &next, 10);
        times.all += ticks;
        times.busy += column == IDLE || column == IO_WAIT ? 0 : ticks;
    }
    return times;
}

static uint32_t read_memory(const char *key)
{
    return (uint32_t)io_read_counter(AT_FDCWD, "/proc/meminfo", key);
}

bool usage_measure(char **operands)
{
    struct statvfs disk;
    if (statvfs(operands[0], &disk) < 0)
        return false;
    struct cpu_times before = read_cpu_times();
    usleep(CPU_SAMPLE_US);
    struct cpu_times after = read_cpu_times();
    uint32_t memory = read_memory("MemTotal:");
    const struct builtin_usage usage = {
        .disk_total = disk.f_blocks * disk.f_frsize,
        .disk_used = (disk.f_blocks - disk.f_bfree) * disk.f_frsize,
        .memory_total_kib = memory,
        .memory_used_kib = memory - read_memory("MemAvailable:"),
        .cache_kib = read_memory("Cached:"),
        .cpu_permille =
            (uint32_t)(1000 * (after.busy - before.busy) / MAX(after.all - before.all, 1))};
    builtin_send(PART_USAGE, &usage, sizeof usage);
    return true;
}
