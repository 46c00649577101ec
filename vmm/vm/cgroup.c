#include "vm/cgroup.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/magic.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/xattr.h>

#include "base/file/io.h"

#define MOUNT "/sys/fs/cgroup"
#define PERIOD_US 100000
#define USUAL_WEIGHT 100
#define YIELDING_WEIGHT 10
#define PATIENCE_MS 60000

static int open_folder(int parent, const char *path)
{
    return openat(parent, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

static bool is_cgroup2(int folder)
{
    struct statfs status;
    return fstatfs(folder, &status) == 0 && status.f_type == CGROUP2_SUPER_MAGIC;
}

static bool offers_controllers(int folder)
{
    char list[128];
    return io_read_text(folder, "cgroup.subtree_control", list, sizeof list) &&
           strstr(list, "cpu ") && strstr(list, "memory");
}

/* Whether this cgroup is the top of a tree that was delegated to mvbox. systemd marks such a
 * cgroup, and an administrator delegates one with chown. mvbox must not rearrange any other. */
static bool is_delegated(int folder)
{
    struct stat own, parent;
    return fgetxattr(folder, "user.delegate", NULL, 0) > 0 ||
           fgetxattr(folder, "trusted.delegate", NULL, 0) > 0 ||
           (fstat(folder, &own) == 0 && fstatat(folder, "..", &parent, 0) == 0 &&
            own.st_uid == geteuid() && parent.st_uid != own.st_uid);
}

/* A cgroup cannot both hold a process and offer controllers. So if this process is alone
 * in one, as under "systemd-run -p Delegate=yes", it moves itself into a leaf. */
static bool step_down(int folder)
{
    char members[32], self[32];
    snprintf(self, sizeof self, "%d\n", getpid());
    return io_read_text(folder, "cgroup.procs", members, sizeof members) &&
           strcmp(members, self) == 0 &&
           (mkdirat(folder, "supervisor", 0755) == 0 || errno == EEXIST) &&
           io_write_text(folder, "supervisor/cgroup.procs", "0");
}

static bool prepare(int folder)
{
    return is_cgroup2(folder) && (offers_controllers(folder) ||
                                  io_write_text(folder, "cgroup.subtree_control", "+cpu +memory"));
}

/* Opens the parent for the sandbox's cgroup: this process's own cgroup, or the one above it. */
static int find_parent(void)
{
    char membership[PATH_MAX];
    if (!io_read_text(AT_FDCWD, "/proc/self/cgroup", membership, sizeof membership))
        return -1;
    char *path = strstr(membership, "0::/");
    autoclose int root = open_folder(AT_FDCWD, MOUNT);
    if (!path || !is_cgroup2(root))
        return -1;
    path += strlen("0::/");
    path[strcspn(path, "\n")] = '\0';
    if (!*path)
        return offers_controllers(root) ? take_fd(&root) : -1;

    autoclose int own = open_folder(root, path);
    if (is_delegated(own))
        return step_down(own) && prepare(own) ? take_fd(&own) : -1;
    autoclose int above = open_folder(own, "..");
    return is_delegated(above) && prepare(above) ? take_fd(&above) : -1;
}

void cgroup_make_room(void)
{
    const char *named = getenv("MVBOX_CGROUP");
    int parent = named && *named ? -1 : find_parent();
    close_fd(&parent);
}

int cgroup_open(const struct cgroup *cgroup)
{
    return cgroup->parent < 0 ? -1 : open_folder(cgroup->parent, cgroup->name);
}

void cgroup_remove(const struct cgroup *cgroup)
{
    autoclose int folder = cgroup_open(cgroup);
    if (folder < 0)
        return;
    autoclose int events = openat(folder, "cgroup.events", O_RDONLY | O_CLOEXEC);
    char text[64];
    io_write_text(folder, "cgroup.kill", "1");
    /* Reading rearms the notification of the next change. */
    while (pread(events, text, sizeof text, 0) > 0 &&
           unlinkat(cgroup->parent, cgroup->name, AT_REMOVEDIR) < 0 && errno == EBUSY &&
           poll(&(struct pollfd){events, POLLPRI, 0}, 1, PATIENCE_MS) > 0)
        continue;
}

static void set_name(struct cgroup *cgroup, const char *id)
{
    snprintf(cgroup->name, sizeof cgroup->name, "mvbox-%s", id);
}

bool cgroup_locate(struct cgroup *cgroup, const char *id, struct error *error)
{
    *cgroup = (struct cgroup){.parent = -1, .folder = -1};
    set_name(cgroup, id);
    const char *named = getenv("MVBOX_CGROUP");
    bool required = named && *named;
    autoclose int parent = required ? open_folder(AT_FDCWD, named) : find_parent();
    if (required && !prepare(parent))
        return fail(error,
                    "MVBOX_CGROUP must name a cgroup v2 that is this user's, holds no process, and "
                    "has the controllers cpu and memory: '%s' does not",
                    named);
    if (parent >= 0 && (required || faccessat(parent, ".", W_OK, AT_EACCESS) == 0))
        cgroup->parent = take_fd(&parent);
    return true;
}

uint64_t cgroup_place(const struct cgroup *cgroup)
{
    struct stat status;
    return cgroup->parent >= 0 && fstat(cgroup->parent, &status) == 0 ? status.st_ino : 0;
}

void cgroup_adopt(struct cgroup *cgroup, const char *id, uint64_t memory)
{
    set_name(cgroup, id);
    cgroup->folder = cgroup_open(cgroup);
    cgroup->memory = cgroup->folder < 0 ? 0 : memory;
}

static bool make_folder(struct cgroup *cgroup, uint64_t cpus)
{
    if (mkdirat(cgroup->parent, cgroup->name, 0755) == 0)
        cgroup->folder = cgroup_open(cgroup);
    /* The extra half of a processor is for the monitor's own thread and for the worker. */
    return cgroup->folder >= 0 && io_write_text(cgroup->folder, "cpu.max", "%" PRIu64 " %d",
                                                cpus * PERIOD_US + PERIOD_US / 2, PERIOD_US);
}

bool cgroup_create(struct cgroup *cgroup, uint64_t cpus, uint64_t memory, struct error *error)
{
    if (cgroup->parent < 0 || cgroup->memory == memory)
        return true;
    cgroup->memory = memory;
    return ((cgroup->folder >= 0 || make_folder(cgroup, cpus)) &&
            io_write_text(cgroup->folder, "memory.max", "%" PRIu64, memory)) ||
           fail_errno(error, "cannot make a cgroup for the sandbox");
}

bool cgroup_yield(const struct cgroup *cgroup, bool yields, struct error *error)
{
    return cgroup->folder < 0 ||
           io_write_text(cgroup->folder, "cpu.weight", "%d",
                         yields ? YIELDING_WEIGHT : USUAL_WEIGHT) ||
           fail_errno(error, "cannot set the weight of the sandbox's cgroup");
}

void cgroup_close(struct cgroup *cgroup)
{
    if (!*cgroup->name)
        return;
    close_fd(&cgroup->parent);
    close_fd(&cgroup->folder);
}
