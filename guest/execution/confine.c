#include "guest/execution/confine.h"

#include <fcntl.h>
#include <linux/netlink.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "base/confine/privilege.h"
#include "base/confine/seccomp.h"
#include "base/file/io.h"
#include "guest/system/system.h"

/* The host's headers may be older than the guest's kernel. */
#ifndef SYS_futex_waitv
#define SYS_futex_waitv 449
#endif
#ifndef SYS_fchmodat2
#define SYS_fchmodat2 452
#endif
#define FIRST_NEW_CALL 451 /* cachestat, of Linux 6.5 */
#define LAST_NEW_CALL 511  /* the numbers after it belong to the x32 ABI */

#define NAMESPACES                                                                                 \
    (CLONE_NEWNS | CLONE_NEWCGROUP | CLONE_NEWUTS | CLONE_NEWIPC | CLONE_NEWUSER | CLONE_NEWPID |  \
     CLONE_NEWNET)

// clang-format off
static const struct syscall_rule ordinary[] = {
    /* Files, by descriptor. */
    {SYS_read}, {SYS_write}, {SYS_readv}, {SYS_writev}, {SYS_pread64}, {SYS_pwrite64}, {SYS_preadv},
    {SYS_pwritev}, {SYS_preadv2}, {SYS_pwritev2}, {SYS_close}, {SYS_close_range}, {SYS_lseek},
    {SYS_dup}, {SYS_dup3}, {SYS_fcntl}, {SYS_flock}, {SYS_ioctl}, {SYS_fstat}, {SYS_fstatfs},
    {SYS_fsync}, {SYS_fdatasync}, {SYS_sync}, {SYS_syncfs}, {SYS_sync_file_range}, {SYS_ftruncate},
    {SYS_fallocate}, {SYS_fadvise64}, {SYS_readahead}, {SYS_fchmod}, {SYS_fchown}, {SYS_fchdir},
    {SYS_getdents64}, {SYS_sendfile}, {SYS_splice}, {SYS_tee}, {SYS_copy_file_range}, {SYS_pipe2},
    {SYS_memfd_create},
    /* Files, by name. */
    {SYS_openat}, {SYS_openat2}, {SYS_newfstatat}, {SYS_statx}, {SYS_statfs}, {SYS_faccessat},
    {SYS_faccessat2}, {SYS_readlinkat}, {SYS_getcwd}, {SYS_chdir}, {SYS_mkdirat}, {SYS_unlinkat},
    {SYS_renameat}, {SYS_renameat2}, {SYS_linkat}, {SYS_symlinkat}, {SYS_mknodat}, {SYS_truncate},
    {SYS_fchmodat}, {SYS_fchmodat2}, {SYS_fchownat}, {SYS_umask}, {SYS_utimensat}, {SYS_getxattr},
    {SYS_lgetxattr}, {SYS_fgetxattr}, {SYS_listxattr}, {SYS_llistxattr}, {SYS_flistxattr},
    {SYS_setxattr}, {SYS_lsetxattr}, {SYS_fsetxattr}, {SYS_removexattr}, {SYS_lremovexattr},
    {SYS_fremovexattr}, {SYS_inotify_init1}, {SYS_inotify_add_watch}, {SYS_inotify_rm_watch},
    /* Memory. */
    {SYS_brk}, {SYS_mmap}, {SYS_munmap}, {SYS_mremap}, {SYS_mprotect}, {SYS_madvise}, {SYS_msync},
    {SYS_mincore}, {SYS_mlock}, {SYS_mlock2}, {SYS_munlock}, {SYS_mlockall}, {SYS_munlockall},
    {SYS_membarrier},
    /* Processes and threads. */
    {SYS_execve}, {SYS_execveat}, {SYS_exit}, {SYS_exit_group}, {SYS_wait4}, {SYS_waitid},
    {SYS_pidfd_open}, {SYS_pidfd_send_signal}, {SYS_getpid}, {SYS_getppid}, {SYS_gettid},
    {SYS_getpgid}, {SYS_setpgid}, {SYS_getsid}, {SYS_setsid}, {SYS_set_tid_address},
    {SYS_set_robust_list}, {SYS_rseq}, {SYS_futex}, {SYS_futex_waitv}, {SYS_prctl}, {SYS_seccomp},
    {SYS_getrlimit}, {SYS_setrlimit}, {SYS_prlimit64}, {SYS_getrusage}, {SYS_times},
    {SYS_getpriority}, {SYS_setpriority}, {SYS_ioprio_get}, {SYS_ioprio_set}, {SYS_getcpu},
    {SYS_sched_yield}, {SYS_sched_getaffinity}, {SYS_sched_setaffinity}, {SYS_sched_getparam},
    {SYS_sched_setparam}, {SYS_sched_getscheduler}, {SYS_sched_setscheduler}, {SYS_sched_getattr},
    {SYS_sched_setattr}, {SYS_sched_get_priority_max}, {SYS_sched_get_priority_min},
    {SYS_sched_rr_get_interval},
    /* Identity. With no capability, a process can only set what it already has. */
    {SYS_getuid}, {SYS_geteuid}, {SYS_getresuid}, {SYS_getgid}, {SYS_getegid}, {SYS_getresgid},
    {SYS_getgroups}, {SYS_capget}, {SYS_setuid}, {SYS_setreuid}, {SYS_setresuid}, {SYS_setfsuid},
    {SYS_setgid}, {SYS_setregid}, {SYS_setresgid}, {SYS_setfsgid}, {SYS_setgroups},
    {SYS_capset},
    /* Signals. */
    {SYS_kill}, {SYS_tkill}, {SYS_tgkill}, {SYS_rt_sigaction}, {SYS_rt_sigprocmask},
    {SYS_rt_sigreturn}, {SYS_rt_sigpending}, {SYS_rt_sigsuspend}, {SYS_rt_sigtimedwait},
    {SYS_rt_sigqueueinfo}, {SYS_rt_tgsigqueueinfo}, {SYS_sigaltstack}, {SYS_signalfd4},
    {SYS_restart_syscall},
    /* Time, and waiting. */
    {SYS_gettimeofday}, {SYS_clock_gettime}, {SYS_clock_getres}, {SYS_nanosleep},
    {SYS_clock_nanosleep}, {SYS_getitimer}, {SYS_setitimer}, {SYS_timer_create}, {SYS_timer_delete},
    {SYS_timer_gettime}, {SYS_timer_settime}, {SYS_timer_getoverrun}, {SYS_timerfd_create},
    {SYS_timerfd_gettime}, {SYS_timerfd_settime}, {SYS_ppoll}, {SYS_pselect6}, {SYS_epoll_create1},
    {SYS_epoll_ctl}, {SYS_epoll_pwait}, {SYS_epoll_pwait2}, {SYS_eventfd2},
    /* Sockets, once made. */
    {SYS_bind}, {SYS_listen}, {SYS_accept}, {SYS_accept4}, {SYS_shutdown},
    {SYS_getsockname}, {SYS_getpeername}, {SYS_getsockopt}, {SYS_setsockopt},
    {SYS_recvfrom}, {SYS_recvmsg}, {SYS_recvmmsg},
    /* System V's shared memory, semaphores and queues. */
    {SYS_shmget}, {SYS_shmat}, {SYS_shmdt}, {SYS_shmctl}, {SYS_semget}, {SYS_semop},
    {SYS_semtimedop}, {SYS_semctl}, {SYS_msgget}, {SYS_msgsnd}, {SYS_msgrcv}, {SYS_msgctl},
    /* The system. */
    {SYS_uname}, {SYS_sysinfo}, {SYS_getrandom},
#ifdef __x86_64__
    /* Older forms of the calls above, which arm64 never had; and where a thread has its data. */
    {SYS_dup2}, {SYS_getdents}, {SYS_pipe}, {SYS_open}, {SYS_creat}, {SYS_stat}, {SYS_lstat},
    {SYS_access}, {SYS_readlink}, {SYS_mkdir}, {SYS_rmdir}, {SYS_unlink}, {SYS_rename}, {SYS_link},
    {SYS_symlink}, {SYS_mknod}, {SYS_chmod}, {SYS_chown}, {SYS_lchown}, {SYS_utime}, {SYS_utimes},
    {SYS_futimesat}, {SYS_inotify_init}, {SYS_fork}, {SYS_vfork}, {SYS_getpgrp}, {SYS_arch_prctl},
    {SYS_signalfd}, {SYS_pause}, {SYS_time}, {SYS_alarm}, {SYS_poll}, {SYS_select},
    {SYS_epoll_create}, {SYS_epoll_wait}, {SYS_eventfd},
#endif
};
// clang-format on

static const struct syscall_rule conditional[] = {
    {SYS_clone, "processes and threads, but no namespaces", ARGUMENT_LACKS(0, NAMESPACES)},
    {SYS_socket, "local sockets", ARGUMENT_IS(0, AF_UNIX)},
    {SYS_socket, "loopback", ARGUMENT_IS(0, AF_INET)},
    {SYS_socket, "loopback", ARGUMENT_IS(0, AF_INET6)},
    {SYS_socket, "libc lists interfaces this way", ARGUMENT_IS(0, AF_NETLINK)},
    {SYS_socketpair, "local sockets", ARGUMENT_IS(0, AF_UNIX)},

    /* The agent handles the calls that name a network address: see network.h. */
    {SYS_sendto, "with no address", ARGUMENT_IS(5, 0)},
    {SYS_sendto, "with one", .traps = true},
    {SYS_connect, "the same", .traps = true},
    {SYS_sendmsg, "a filter cannot see whether it has one", .traps = true},
    {SYS_sendmmsg, "the same", .traps = true},

    /* Libraries try these, and fall back only if told that they do not exist. */
    {SYS_clone3, "a filter cannot read its flags", .refuse_with = ENOSYS},
    {SYS_io_uring_setup, "it would bypass the filter", .refuse_with = ENOSYS},
    {SYS_pkey_alloc, "the vCPU has no protection keys", .refuse_with = ENOSYS},
    {SYS_get_mempolicy, "there is one NUMA node", .refuse_with = ENOSYS},
    {SYS_set_mempolicy, "the same", .refuse_with = ENOSYS},
    {SYS_mbind, "the same", .refuse_with = ENOSYS},
    {FIRST_NEW_CALL, "a newer libc tries calls such as mseal and statmount",
     .through = LAST_NEW_CALL, .refuse_with = ENOSYS},
};

/* What installers and servers need. Root cannot make devices, mount, trace, or raise a limit. */
#define ROOTS_CAPABILITIES                                                                         \
    (BIT(CAP_CHOWN) | BIT(CAP_DAC_OVERRIDE) | BIT(CAP_FOWNER) | BIT(CAP_FSETID) | BIT(CAP_KILL) |  \
     BIT(CAP_SETGID) | BIT(CAP_SETUID) | BIT(CAP_NET_BIND_SERVICE))

static const struct {
    int resource;
    struct rlimit limit;
} limits[] = {
    {RLIMIT_NOFILE, {4096, 65536}},
    {RLIMIT_NPROC, {RLIM_INFINITY, RLIM_INFINITY}}, /* the cgroup counts them */
    {RLIMIT_CORE, {0, 0}},
};

/* No program that the process executes can have a capability outside `kept`. */
static bool bound_capabilities(uint64_t kept)
{
    for (unsigned capability = 0; capability < 64; capability++)
        if (!(kept >> capability & 1) && prctl(PR_CAPBSET_DROP, capability) < 0)
            return errno == EINVAL;
    return true;
}

static bool become(enum identity identity)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct held[_LINUX_CAPABILITY_U32S_3] = {
        {.effective = ROOTS_CAPABILITIES, .permitted = ROOTS_CAPABILITIES}};
    if (identity == IDENTITY_BUILDER)
        return true;
    if (!bound_capabilities(identity == IDENTITY_TASK ? 0 : ROOTS_CAPABILITIES))
        return false;
    /* Leaving uid 0 clears every capability, and keeps other processes out of this one's memory,
     * which is a copy of the agent's. Root has to ask for both. */
    if (identity != IDENTITY_ROOT)
        return privilege_become(TASK_UID, TASK_UID);
    return privilege_become(0, 0) && prctl(PR_SET_DUMPABLE, 0) == 0 &&
           syscall(SYS_capset, &header, held) == 0;
}

bool confine_self(enum identity identity, int *listener, struct error *error)
{
    /* Because root sets this score, the task cannot lower it. */
    if (!io_write_text(AT_FDCWD, "/proc/self/oom_score_adj", "0"))
        return fail_errno(error, "cannot expose the task to the out-of-memory killer");
    for (size_t i = 0; i < COUNT(limits); i++)
        if (setrlimit(limits[i].resource, &limits[i].limit) < 0)
            return fail_errno(error, "cannot set the task's limits");
    bool may_use_set_id = identity == IDENTITY_SUDOER || identity == IDENTITY_ROOT;
    if (setsid() < 0 || (!may_use_set_id && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0))
        return fail_errno(error, "cannot detach the task");

    /* Without no_new_privs, installing a filter takes a capability, so that comes first. */
    const struct syscall_table tables[] = {{ordinary, COUNT(ordinary)},
                                           {conditional, COUNT(conditional)}};
    *listener = seccomp_install_trapping(tables, COUNT(tables), SECCOMP_RET_ERRNO | EPERM, error);
    return *listener >= 0 &&
           (become(identity) || fail_errno(error, "cannot become the task's user"));
}
