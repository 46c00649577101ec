#include "broker/confine.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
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
    {SYS_setsockopt, "reset a published connection that is cut", ARGUMENT_IS(1, SOL_SOCKET),
     AND_ARGUMENT_IS(2, SO_LINGER)},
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

/* What a broker still has to do when its sandbox's setup has ended. */
static const struct syscall_rule after_setup[] = {
    {SYS_getdents64, "list the inputs"},
    {SYS_readlinkat, "read their links"},
    {SYS_fcntl, "enlarge the pipe for them", ARGUMENT_IS(1, F_SETPIPE_SZ)},
    {SYS_fcntl, "keep the copy of a workspace", ARGUMENT_IS(1, F_DUPFD_CLOEXEC)},
    {SYS_capget, "confine itself further"},
    {SYS_capset, "the same"},
    {SYS_prlimit64, "the same", ARGUMENT_IS(0, 0), AND_ARGUMENT_IS(1, RLIMIT_CORE)},
    {SYS_prctl, "the same", ARGUMENT_IS(0, PR_SET_NO_NEW_PRIVS)},
    {SYS_prctl, "the same", ARGUMENT_IS(0, PR_SET_DUMPABLE), AND_ARGUMENT_IS(1, 0)},
    {SYS_landlock_create_ruleset, "the same", .through = SYS_landlock_restrict_self},
    {SYS_seccomp, "the same"},
};

/* `grants`, of struct grant, and `calls` are permitted beside what every broker may do. */
static bool confine(struct sandbox *sandbox, struct buffer *grants, struct syscall_table calls,
                    struct error *error)
{
    if (!privilege_drop_except(ROOTS_CAPABILITIES, error))
        return false;

    const struct grant own[] = {
        {sandbox->recording.record.folder, GRANT_CREATE_FOLDER},
        {sandbox->outputs.path ? sandbox->outputs.folder : -1, GRANT_PRUNE_FOLDER},
        {-1, GRANT_SIGNAL}, /* the filter lets it use only its pidfds */
    };
    bool applied;
    buffer_append(grants, own, sizeof own);
    if (!landlock_confine((const struct grant *)buffer_data(grants), grants->size / sizeof *own,
                          &applied, error))
        return false;
    sandbox->missing_layers |= applied ? 0 : LAYER_LANDLOCK;

    /* Any other call fails and does not kill, so that the record can still be sealed. */
    const struct syscall_table tables[] = {{brokering, COUNT(brokering)}, calls};
    return seccomp_install(tables, COUNT(tables), SECCOMP_RET_ERRNO | EPERM, error);
}

bool broker_confine(struct sandbox *sandbox, struct error *error)
{
    /* The broker of "mvbox run" stays in its caller's cgroup, which pays for the caller's files. */
    if (program_is_open_ended(&sandbox->config->program) && sandbox->cgroup.folder >= 0 &&
        !helper_ask(sandbox, HELPER_MOVE_BROKER, &(struct helper_call){0}, error))
        return false;
    autobuffer struct buffer grants = {0};
    return confine(sandbox, &grants, (struct syscall_table){0}, error);
}

/* An input that cannot be opened gets no grant, and is reported when it is sent. */
static void grant_reading(struct buffer *grants, int fd)
{
    struct stat status;
    bool is_folder = fstat(fd, &status) == 0 && S_ISDIR(status.st_mode);
    buffer_append(grants, &(struct grant){fd, is_folder ? GRANT_READ_FOLDER : GRANT_READ_FILE},
                  sizeof(struct grant));
}

bool broker_confine_for_setup(struct sandbox *sandbox, struct error *error)
{
    const struct inputs *inputs = &sandbox->config->inputs;
    autobuffer struct buffer grants = {0};
    for (size_t i = 0; i < inputs->count; i++)
        grant_reading(&grants, open(inputs->sources[i].path, O_PATH | O_CLOEXEC));
    if (sandbox->config->workspace.folder) {
        grant_reading(&grants, sandbox->workspace.selection.root);
        grant_reading(&grants, sandbox->recording.record.folder); /* which has its copy */
    }
    bool confined =
        confine(sandbox, &grants, (struct syscall_table){after_setup, COUNT(after_setup)}, error);
    for (size_t i = 0; i < inputs->count; i++)
        close_fd(&((struct grant *)buffer_data(&grants))[i].fd);
    return confined;
}
