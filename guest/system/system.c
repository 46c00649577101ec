#include "guest/system/system.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/random.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <time.h>

#include "base/file/io.h"
#include "guest/system/root.h"
#include "guest/system/superuser.h"
#include "guest/system/user.h"

#define CGROUP "/sys/fs/cgroup"
#define CONTROLLERS "+memory +pids"
/* The memory that is kept for the kernel and the agent when the task has reached its limit. */
#define MEMORY_RESERVE (6 * MIB)
#define MAX_FILES 8192

static const struct {
    const char *path, *value;
} settings_at_boot[] = {
    /* The OOM killer must never choose the agent. */
    {"/proc/self/oom_score_adj", "-1000"},
    /* Otherwise System V shared memory would outlive the task, with no process left to kill. */
    {"/proc/sys/kernel/shm_rmid_forced", "1"},
    /* The agent reads the task's files as root, so the task's links must not mislead it. */
    {"/proc/sys/fs/protected_hardlinks", "1"},
    {"/proc/sys/fs/protected_symlinks", "1"},
    {"/proc/sys/kernel/kptr_restrict", "2"},
    /* Only --pids should limit processes. The kernel's default shrinks with the guest's memory. */
    {"/proc/sys/kernel/threads-max", "100000"},
    /* Proactive compaction would wake an idle guest twice a second. */
    {"/proc/sys/vm/compaction_proactiveness", "0"},
    /* Freed pages on a processor's own list cannot go back to the host. By default those lists grow
     * to an eighth of the memory. */
    {"/proc/sys/vm/percpu_pagelist_high_fraction", "1024"},
    /* With "cpu", all of the task's processes together compete with the agent as one. */
    {CGROUP "/cgroup.subtree_control", CONTROLLERS " +cpu"},
};

static bool make_cgroup(struct system *system, struct error *error)
{
    uint64_t free = io_read_counter(AT_FDCWD, "/proc/meminfo", "MemFree:") * KIB;
    if (free < 2 * MEMORY_RESERVE)
        return fail(error, "the kernel leaves no memory for a task: raise --memory");
    system->cgroup = -1;
    if (mkdir(CGROUP "/task", 0755) == 0)
        system->cgroup = open(CGROUP "/task", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (system->cgroup < 0 ||
        !io_write_text(system->cgroup, "cgroup.subtree_control", CONTROLLERS) ||
        !io_write_text(system->cgroup, "memory.max", "%" PRIu64, free - MEMORY_RESERVE))
        return fail_errno(error, "cannot make the task's cgroup");
    return true;
}

bool system_boot(struct system *system, struct error *error)
{
    umask(0);
    if (setrlimit(RLIMIT_NOFILE, &(struct rlimit){MAX_FILES, MAX_FILES}) < 0)
        return fail_errno(error, "cannot raise the agent's limit on descriptors");
    if (!root_mount(system, error))
        return false;
    umask(022);
    for (size_t i = 0; i < COUNT(settings_at_boot); i++)
        if (!io_write_text(AT_FDCWD, settings_at_boot[i].path, "%s", settings_at_boot[i].value))
            return fail_errno(error, "cannot set %s", settings_at_boot[i].path);
    return make_cgroup(system, error);
}

/* New entropy reaches the generator only at its next reseed, so this forces a reseed. */
static bool reseed(const struct frame_configure *settings, struct error *error)
{
    struct {
        int bits, size;
        uint8_t bytes[sizeof settings->entropy];
    } pool = {8 * sizeof pool.bytes, sizeof pool.bytes};
    memcpy(pool.bytes, settings->entropy, sizeof pool.bytes);
    autoclose int fd = open("/dev/urandom", O_WRONLY | O_CLOEXEC);
    return (fd >= 0 && ioctl(fd, RNDADDENTROPY, &pool) == 0 && ioctl(fd, RNDRESEEDCRNG) == 0) ||
           fail_errno(error, "cannot give the kernel fresh entropy");
}

static bool set_hostname(const struct system *system, const struct frame_configure *settings,
                         struct error *error)
{
    size_t size = strnlen(settings->hostname, sizeof settings->hostname);
    if (size > 0 && (sethostname(settings->hostname, size) < 0 ||
                     dprintf(system->hosts, "127.0.1.1 %.*s\n", (int)size, settings->hostname) < 0))
        return fail_errno(error, "cannot set the host name");
    return true;
}

static bool set_disk(struct system *system, uint64_t disk, struct error *error)
{
    char size[32];
    snprintf(size, sizeof size, "%" PRIu64, disk);
    struct statfs used;
    if (fstatfs(system->writable, &used) == 0 && used.f_blocks - used.f_bfree > disk / used.f_bsize)
        return fail(error, "the image's caches alone need more than %s bytes: raise --disk", size);
    autoclose int context = fspick(system->writable, "", FSPICK_EMPTY_PATH | FSPICK_CLOEXEC);
    if (context < 0 || fsconfig(context, FSCONFIG_SET_STRING, "size", size, 0) < 0 ||
        fsconfig(context, FSCONFIG_CMD_RECONFIGURE, NULL, NULL, 0) < 0)
        return fail_errno(error, "cannot limit the writable space to %s bytes", size);
    system->disk = disk;
    return true;
}

static bool set_pids(struct system *system, uint64_t pids, struct error *error)
{
    if (!io_write_text(system->cgroup, "pids.max", "%" PRIu64, pids))
        return fail_errno(error, "cannot limit the number of processes");
    system->pids = pids;
    return true;
}

bool system_renew(const struct system *system, const struct frame_configure *settings,
                  struct error *error)
{
    const struct timespec now = {settings->seconds, settings->nanoseconds};
    if (clock_settime(CLOCK_REALTIME, &now) < 0)
        return fail_errno(error, "cannot set the time");
    return reseed(settings, error) && set_hostname(system, settings, error);
}

bool system_freeze(const struct system *system, bool frozen, struct error *error)
{
    return io_write_text(system->cgroup, "cgroup.freeze", "%d", frozen) ||
           fail_errno(error, "cannot freeze or thaw the task");
}

bool system_configure(struct system *system, const struct frame_configure *settings,
                      struct error *error)
{
    /* A guest may be configured again, as when it is taken from a pool. */
    bool gets_user = settings->as_user && !system->as_user;
    bool gets_root = settings->grants_root && !system->grants_root;
    if (system->grants_root && !settings->grants_root)
        return fail(error, "this guest has been opened to root, which cannot be undone");
    system->as_user = settings->as_user;
    system->grants_root = settings->grants_root;
    /* A snapshot holds the default limits, which most tasks keep. */
    return system_renew(system, settings, error) &&
           (system->has_host_disk || settings->disk == system->disk ||
            set_disk(system, settings->disk, error)) &&
           (settings->pids == system->pids || set_pids(system, settings->pids, error)) &&
           (!gets_user || user_adopt(error)) && (!gets_root || superuser_admit(system, error));
}

bool system_disk_is_full(const struct system *system)
{
    struct statfs status;
    return fstatfs(system->writable, &status) == 0 &&
           (status.f_bavail == 0 || (system->has_host_disk && status.f_ffree == 0));
}
