#include "client/confine.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "base/confine/landlock.h"
#include "base/confine/privilege.h"
#include "base/confine/seccomp.h"
#include "base/text.h"
#include "client/environment.h"

/* A root's front end can still read any user's files, as far as Landlock lets it. */
#define READING_ANY_FILE (BIT(CAP_DAC_READ_SEARCH) | BIT(CAP_DAC_OVERRIDE))

#ifndef SYS_map_shadow_stack
#define SYS_map_shadow_stack 453
#endif

static const struct syscall_rule common[] = {
    {SYS_poll, "wait for clients and brokers"},
    {SYS_ppoll, "the same"},
    {SYS_read, "their bytes, signals and files"},
    {SYS_write, "replies and the log"},
    {SYS_writev, "the same"},
    {SYS_recvfrom, "read a socket"},
    {SYS_sendto, "write to a socket", ARGUMENT_LACKS(3, MSG_FASTOPEN)},
    {SYS_recvmsg, "the messages of brokers and of the launcher"},
    {SYS_sendmsg, "the same", ARGUMENT_LACKS(2, MSG_FASTOPEN)},
    {SYS_socketpair, "a call to a broker", ARGUMENT_IS(0, AF_UNIX), SOCKET_TYPE_IS(SOCK_STREAM)},
    {SYS_socketpair, "a broker's control socket", ARGUMENT_IS(0, AF_UNIX),
     SOCKET_TYPE_IS(SOCK_SEQPACKET)},
    {SYS_memfd_create, "the file of a client's choices"},
    {SYS_pwrite64, "fill it"},
    {SYS_pidfd_send_signal, "end a broker; only the launcher can open a pidfd"},
    {SYS_wait4, "learn how a broker ended"},
    {SYS_dup, "see whether a descriptor is free"},
    {SYS_fcntl, "a descriptor's flags", ARGUMENT_IS(1, F_GETFD)},
    {SYS_fcntl, "the same", ARGUMENT_IS(1, F_SETFD)},
    {SYS_fcntl, "the same", ARGUMENT_IS(1, F_GETFL)},
    {SYS_fcntl, "the same", ARGUMENT_IS(1, F_SETFL)},
    {SYS_close, "end a connection, a call or a file"},
    {SYS_brk, "buffers"},
    {SYS_mmap, "buffers, stacks and records", ARGUMENT_LACKS(2, PROT_EXEC)},
    {SYS_mprotect, "the same", ARGUMENT_LACKS(2, PROT_EXEC)},
    {SYS_mremap, "the same"},
    {SYS_munmap, "the same"},
    {SYS_madvise, "the same"},
    {SYS_futex, "the libraries' locks"},
    {SYS_rt_sigprocmask, "switch between fibers"},
    {SYS_rt_sigreturn, "return from a signal handler"},
    {SYS_getrandom, "tokens, TLS and hash tables"},
    {SYS_getpid, "GnuTLS reseeds in a new process"},
    {SYS_clock_gettime, "deadlines, where the clock cannot be read in user space"},
    {SYS_gettimeofday, "the same"},
    {SYS_time, "the same"},
    {SYS_restart_syscall, "go on after being stopped"},
    {SYS_exit_group, "end"},
};

/* Landlock keeps these beneath the given folders. */
static const struct syscall_rule reading[] = {
    {SYS_openat, "open a file or a folder", ARGUMENT_LACKS(2, O_ACCMODE | O_CREAT | O_TRUNC)},
    {SYS_getdents64, "list a folder"},
    {SYS_pread64, "read a record"},
    {SYS_lseek, "the same"},
    {SYS_fstat, "a file's size and type"},
    {SYS_newfstatat, "the same"},
    {SYS_statx, "the same"},
};

static const struct syscall_rule http[] = {
    {SYS_accept4, "take a connection"},
    {SYS_setsockopt, "send without delay", ARGUMENT_IS(1, IPPROTO_TCP)},
    {SYS_shutdown, "cut a connection"},
    {SYS_sendfile, "send a record"},
    {SYS_epoll_ctl, "libmicrohttpd watches its connections"},
    {SYS_epoll_wait, "the same"},
    {SYS_epoll_pwait, "the same"},
    {SYS_fcntl, "see whether a record is being written", ARGUMENT_IS(1, F_OFD_GETLK)},
    {SYS_getrusage, "GnuTLS mixes this into its seed"},
    {SYS_map_shadow_stack, "a fiber, where libc uses shadow stacks"},
};

static const struct syscall_rule importing[] = {
    {SYS_openat2, "open a file without leaving its --import-from folder"},
};

static bool restrict_files(const int *folders, size_t count, struct error *error)
{
    autofree struct grant *grants = must(calloc(count + 1, sizeof *grants));
    for (size_t i = 0; i < count; i++)
        grants[i] = (struct grant){folders[i], GRANT_READ_FOLDER};
    grants[count] = (struct grant){-1, GRANT_SIGNAL};
    bool applied;
    if (!landlock_confine(grants, count + 1, &applied, error))
        return false;
    if (!applied)
        log_line(
            "warning: this kernel has no Landlock, so a fault in the server could expose the "
            "signing key and this user's other files: use Linux 5.13 or later, with landlock in "
            "its lsm= list");
    return true;
}

bool front_end_confine(enum front_end kind, const int *folders, size_t count, struct error *error)
{
    const struct syscall_table tables[] = {
        {common, COUNT(common)},
        {reading, COUNT(reading)},
        kind == FRONT_END_HTTP ? (struct syscall_table){http, COUNT(http)}
                               : (struct syscall_table){importing, count ? COUNT(importing) : 0}};
    environment_erase();
    /* Any other call fails as if the kernel lacked it. A library that the host has updated then
     * falls back to an older call, where killing the server would end every tenant's sandboxes. */
    return privilege_drop_except(READING_ANY_FILE, error) &&
           restrict_files(folders, count, error) &&
           seccomp_install(tables, COUNT(tables), SECCOMP_RET_ERRNO | ENOSYS, error);
}
