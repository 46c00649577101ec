#include "broker/confine.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/confine/landlock.h"
#include "base/confine/privilege.h"
#include "base/confine/seccomp.h"
#include "broker/sandbox.h"

/* TCGETS2, whose own definition needs a header that clashes with libc's. */
#define TCGETS2_REQUEST _IOR('T', 0x2A, char[44])

/* Under root, the sandbox's processes and the files in --out belong to other uids. */
#define ROOTS_CAPABILITIES (BIT(CAP_KILL) | BIT(CAP_DAC_OVERRIDE) | BIT(CAP_FOWNER))

/* All that a broker does once its VM has started. */
static const struct syscall_rule brokering[] = {
    {SYS_poll, "wait for the sandbox's processes, the streams and the clients"},
    {SYS_read, "the streams"},
    {SYS_write, "the same, and the record"},
    {SYS_recvmsg, "messages, and the descriptors that come with them"},
    {SYS_sendmsg, "the same"},
    {SYS_recvfrom, "reports of the monitor and the gateway"},
    {SYS_sendto, "commands to them, and answers to clients and 'mvbox ps'"},
    {SYS_close, "end a stream or a file"},
    {SYS_pipe2, "a job's streams"},
    {SYS_socketpair, "the ending of a tool or an alert", ARGUMENT_IS(0, AF_UNIX),
     SOCKET_TYPE_IS(SOCK_SEQPACKET)},
    {SYS_accept4, "answer 'mvbox ps' and 'mvbox kill'"},
    {SYS_getsockopt, "see which user runs them", ARGUMENT_IS(1, SOL_SOCKET),
     AND_ARGUMENT_IS(2, SO_PEERCRED)},
    {SYS_shutdown, "ask the gateway for its last report"},
    {SYS_memfd_create, "pass a tool's request and its reply"},
    {SYS_pwrite64, "fill such a file"},
    {SYS_lseek, "stdio asks where a stream stands"},
    {SYS_fcntl, "see whether a stream blocks", ARGUMENT_IS(1, F_GETFL)},
    {SYS_fcntl, "keep one from blocking", ARGUMENT_IS(1, F_SETFL)},
    {SYS_fcntl, "mark a client's socket", ARGUMENT_IS(1, F_SETFD)},
    {SYS_ioctl, "see whether a stream is a terminal", ARGUMENT_IS(1, TCGETS)},
    {SYS_ioctl, "the same, with a newer libc", ARGUMENT_IS(1, TCGETS2_REQUEST)},
    {SYS_ioctl, "its size, under --tty", ARGUMENT_IS(1, TIOCGWINSZ)},
    {SYS_ioctl, "see whether a job's input has left, before a save", ARGUMENT_IS(1, FIONREAD)},
    {SYS_fstat, "the size of the record, and the kind of a stream"},
    {SYS_newfstatat, "the same, and whether a name is taken"},
    {SYS_readlink, "the path of --out, for the worker"},
    {SYS_pidfd_send_signal, "end the monitor, the worker and the gateway; it has no other pidfd"},
    {SYS_waitid, "learn why the monitor has ended", ARGUMENT_IS(0, WAIT_FOR_PIDFD)},
    {SYS_brk, "buffers"},
    {SYS_mmap, "the same", ARGUMENT_LACKS(2, PROT_EXEC)},
    {SYS_mremap, "the same"},
    {SYS_munmap, "the same"},
    {SYS_sysinfo, "qsort() asks how much memory there is"},
    {SYS_getrandom, "choose a name for a file that is not whole yet"},
    {SYS_clock_gettime, "the time, where the vDSO cannot give it"},
    {SYS_geteuid, "see whether 'mvbox ps' is run by the sandbox's user"},
    {SYS_rt_sigprocmask, "let signals end it again while it reports"},
    {SYS_futex, "pthread_once() in a library, which aborts if this fails",
     ARGUMENT_IS(1, FUTEX_WAKE_PRIVATE)},
    {SYS_restart_syscall, "go on after being stopped"},
    {SYS_exit_group, "end"},
    /* Landlock keeps these within the record and --out. */
    {SYS_openat, "keep files in the record, and save figures", ARGUMENT_LACKS(2, O_TRUNC),
     AND_ARGUMENT_LACKS(3, S_ISUID | S_ISGID)},
    {SYS_linkat, "name a figure that is whole"},
    {SYS_renameat, "the same, where there is no O_TMPFILE"},
    {SYS_unlinkat, "drop copies of inputs, and take back withheld files"},
};

bool broker_confine(struct sandbox *sandbox, struct error *error)
{
    /* The broker of "mvbox run" stays in its caller's cgroup, which pays for the caller's files. */
    if (program_is_open_ended(&sandbox->config->program) && sandbox->cgroup.folder >= 0 &&
        !helper_ask(sandbox, HELPER_MOVE_BROKER, &(struct helper_call){0}, error))
        return false;
    if (!privilege_drop_except(ROOTS_CAPABILITIES, error))
        return false;

    const struct grant grants[] = {
        {sandbox->recording.record.folder, GRANT_CREATE_FOLDER},
        {sandbox->outputs.path ? sandbox->outputs.folder : -1, GRANT_PRUNE_FOLDER},
        {-1, GRANT_SIGNAL}, /* the filter lets it use only its pidfds */
    };
    bool applied;
    if (!landlock_confine(grants, COUNT(grants), &applied, error))
        return false;
    sandbox->missing_layers |= applied ? 0 : LAYER_LANDLOCK;

    /* Any other call fails and does not kill, so that the record can still be sealed. */
    return seccomp_install(&(struct syscall_table){brokering, COUNT(brokering)}, 1,
                           SECCOMP_RET_ERRNO | EPERM, error);
}
