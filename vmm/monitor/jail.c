#include "monitor/jail.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/resource.h>

#include "base/confine/privilege.h"
#include "monitor/arch.h"

static const struct syscall_rule running[] = {
    KVM_RULE(KVM_RUN, "run the guest"),
    {SYS_epoll_wait, "wait for the supervisor"},
    {SYS_epoll_ctl, "choose what to wait for"},
    {SYS_readv, "pass the supervisor's bytes to the guest", ARGUMENT_IS(0, MONITOR_FD_STREAM)},
    {SYS_writev, "pass the guest's bytes on", ARGUMENT_IS(0, MONITOR_FD_STREAM)},
    {SYS_read, "take commands", ARGUMENT_IS(0, MONITOR_FD_CONTROL)},
    {SYS_write, "report", ARGUMENT_IS(0, MONITOR_FD_CONTROL)},
    {SYS_futex, "the device's lock"},
    {SYS_madvise, "drop pages that the guest has freed", ARGUMENT_IS(2, MADV_DONTNEED)},
    {SYS_pread64, "read KVM's counters"},
    {SYS_brk, "room to read them into"},
    {SYS_madvise, "malloc asks for huge pages, and does without", ARGUMENT_IS(2, MADV_HUGEPAGE),
     .refuse_with = EINVAL},
    {SYS_getrusage, "measure time and memory"},
    {SYS_rseq, "a thread that is still starting"},
    {SYS_set_robust_list, "the same"},
    {SYS_rt_sigprocmask, "the same"},
    {SYS_restart_syscall, "go on after being stopped"},
    {SYS_exit_group, "end"},
};

/* Only a monitor whose guest has run no task gets these calls. */
static const struct syscall_rule writing[] = {
    {SYS_munmap, "free tables"},
    {SYS_mmap, "room for them", ARGUMENT_LACKS(2, PROT_EXEC)},
    {SYS_pwrite64, "write the snapshot", ARGUMENT_IS(0, MONITOR_FD_SNAPSHOT)},
    {SYS_fdatasync, "and have it reach the disk", ARGUMENT_IS(0, MONITOR_FD_SNAPSHOT)},
};

/* That monitor gets these too, and so does one that may be paused. */
static const struct syscall_rule stopping[] = {
    {SYS_getpid, "stop the vCPUs with a signal"},
    {SYS_rt_sigreturn, "the same"},
};

/* Leaves the mount namespace with one mount: an empty, read-only tmpfs. */
static bool empty_root(void)
{
    autoclose int context = fsopen("tmpfs", FSOPEN_CLOEXEC);
    if (context < 0 || fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
        return false;
    autoclose int root = fsmount(context, FSMOUNT_CLOEXEC, MOUNT_ATTR_RDONLY);
    /* The old root ends up on top of the new one, from where it is taken off. */
    return root >= 0 && mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0 &&
           move_mount(root, "", AT_FDCWD, "/", MOVE_MOUNT_F_EMPTY_PATH) == 0 && fchdir(root) == 0 &&
           syscall(SYS_pivot_root, ".", ".") == 0 && umount2(".", MNT_DETACH) == 0;
}

bool jail_enter(const struct monitor_launch *launch, uint32_t *missing, struct error *error)
{
    /* The PID namespace must exist before the process does, so the supervisor makes it. */
    if (getpid() != 1)
        *missing |= LAYER_NAMESPACES;
    if (unshare(CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS | CLONE_NEWCGROUP) < 0)
        *missing |= LAYER_NAMESPACES | LAYER_EMPTY_ROOT;
    else if (!empty_root())
        *missing |= LAYER_EMPTY_ROOT;
    if (launch->uid && !privilege_become(launch->uid, launch->uid))
        *missing |= LAYER_UID;
    return privilege_drop(error);
}

static bool writes_snapshot(const struct monitor_launch *launch)
{
    return launch->mode == MONITOR_BUILD || launch->mode == MONITOR_PROFILE;
}

bool jail_lets_stop(const struct monitor_launch *launch)
{
    return writes_snapshot(launch) || launch->flags & MONITOR_PAUSABLE;
}

bool jail_seal(const struct monitor_launch *launch, struct error *error)
{
    bool saves = writes_snapshot(launch), stops = jail_lets_stop(launch);
    /* RLIMIT_NPROC stays: KVM starts a thread of its own at the first KVM_RUN. */
    const struct {
        int resource;
        rlim_t most;
    } limits[] = {
        {RLIMIT_NOFILE, 0},
        {RLIMIT_MEMLOCK, 0},
        {RLIMIT_MSGQUEUE, 0},
        {RLIMIT_FSIZE, 0}, /* must be last: a monitor that saves skips it */
    };
    for (size_t i = 0; i < COUNT(limits) - saves; i++)
        if (setrlimit(limits[i].resource, &(struct rlimit){limits[i].most, limits[i].most}) < 0)
            return fail_errno(error, "cannot limit the monitor's resources");

    const struct syscall_rule kicking = {SYS_tgkill, "stop the vCPUs",
                                         ARGUMENT_IS(0, stops ? getpid() : 0)};
    const struct syscall_table tables[] = {{running, COUNT(running)},
                                           arch_running_calls,
                                           {stopping, stops ? COUNT(stopping) : 0},
                                           stops ? arch_saving_calls : (struct syscall_table){0},
                                           {&kicking, stops},
                                           {writing, saves ? COUNT(writing) : 0}};
    return seccomp_install(tables, COUNT(tables), SECCOMP_RET_KILL_PROCESS, error);
}
