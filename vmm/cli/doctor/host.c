#include "cli/doctor/host.h"

#include <fcntl.h>
#include <linux/kvm.h>
#include <mntent.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/utsname.h>
#include <time.h>

#include "base/arch.h"
#include "base/file/io.h"
#include "vm/arch.h"

#define PATH_APPARMOR_PROFILE "share/mvbox/apparmor-profile"
#define CREATION_TRIES 3
/* Once a cgroup move has waited, the next ones do not, until the kernel has been left in peace. */
#define CREATION_PAUSE_US 60000
/* Creating a VM needs no wait at all, and the shortest RCU grace period is longer than this. */
#define SLOW_WAIT_US 1000

/* Copies what follows `key` in a file, up to the end of its line or a closing quote. */
static void read_field(const char *path, const char *key, char *value, size_t capacity)
{
    char text[8 * KIB];
    const char *found = io_read_text(AT_FDCWD, path, text, sizeof text) ? strstr(text, key) : NULL;
    found = found ? found + strlen(key) : "unknown";
    snprintf(value, capacity, "%.*s", (int)strcspn(found, "\"\n"), found);
}

void host_describe_processor(char text[HOST_TEXT_SIZE])
{
    char model[96] = "", flags[4 * KIB];
    for (const char *const *key = arch_processor_keys; *key; key++) {
        char label[32], value[64];
        snprintf(label, sizeof label, "%s\t: ", *key);
        read_field("/proc/cpuinfo", label, value, sizeof value);
        size_t used = strlen(model);
        snprintf(model + used, sizeof model - used, "%s, ", value);
    }
    read_field("/proc/cpuinfo", "flags\t\t:", flags, sizeof flags);
    snprintf(text, HOST_TEXT_SIZE, "%s%ld online, %ld MiB of memory, %s", model,
             sysconf(_SC_NPROCESSORS_ONLN), sysconf(_SC_PHYS_PAGES) / ((long)MIB / getpagesize()),
             strstr(flags, " hypervisor") ? "under a hypervisor" : "no hypervisor seen");
}

void host_describe_system(char text[HOST_TEXT_SIZE])
{
    struct utsname kernel = {0};
    uname(&kernel);
    char distribution[64];
    read_field("/etc/os-release", "PRETTY_NAME=\"", distribution, sizeof distribution);
    snprintf(text, HOST_TEXT_SIZE, "mvbox " MVBOX_VERSION ", Linux %s on %s, distribution %s",
             kernel.release, kernel.machine, distribution);
}

static int64_t processor_time_us(void)
{
    struct timespec used;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return used.tv_sec * 1000000 + used.tv_nsec / 1000;
}

static bool cgroups_favor_moves(void)
{
    FILE *mounts = setmntent("/proc/self/mounts", "re");
    bool found = false;
    for (const struct mntent *mount; mounts && !found && (mount = getmntent(mounts));)
        found = hasmntopt(mount, "favordynmods");
    if (mounts)
        endmntent(mounts);
    return found;
}

/* In Linux 6.1, KVM starts a thread for each VM and moves it into the creator's cgroup. Unless
 * the cgroups are mounted with favordynmods, that move waits for an RCU grace period. */
bool host_time_vm_creation(int kvm, struct vm_creation *creation, struct error *error)
{
    int64_t shortest_wait = INT64_MAX;
    *creation = (struct vm_creation){.total_us = INT64_MAX};
    for (int try = 0; try < CREATION_TRIES; try++) {
        usleep(CREATION_PAUSE_US);
        int64_t began = now_us(), used = processor_time_us();
        autoclose int vm = ioctl(kvm, KVM_CREATE_VM, arch_vm_type(kvm));
        if (vm < 0)
            return fail_errno(error, "KVM refused to create a VM");
        used = processor_time_us() - used;
        int64_t total = now_us() - began;
        creation->total_us = MIN(creation->total_us, total);
        shortest_wait = MIN(shortest_wait, total - used);
    }
    if (shortest_wait > SLOW_WAIT_US && !cgroups_favor_moves())
        creation->remedy = "every start waits for the kernel's cgroup lock: run 'sudo mount -o "
                           "remount,favordynmods /sys/fs/cgroup' at each boot, or boot with "
                           "kvm.nx_huge_pages=never if the processor has no iTLB multihit fault";
    return true;
}

char *host_apparmor_remedy(const struct supervisor *supervisor)
{
    if (!io_read_counter(AT_FDCWD, "/proc/sys/kernel/apparmor_restrict_unprivileged_userns", ""))
        return NULL;
    char *text;
    int size = asprintf(&text,
                        "allow user namespaces with mvbox's AppArmor profile: "
                        "sed 's|/usr/local|%s|' '%s' | sudo tee /etc/apparmor.d/mvbox && "
                        "sudo apparmor_parser -r /etc/apparmor.d/mvbox",
                        supervisor->prefix, SUPERVISOR_PATH(supervisor, PATH_APPARMOR_PROFILE));
    return must(size < 0 ? NULL : text);
}
