#include "gateway/confine.h"

#include <fcntl.h>
#include <malloc.h>
#include <nss.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "base/confine/landlock.h"
#include "base/confine/privilege.h"
#include "base/confine/seccomp.h"

#define NOBODY 65534
#define DNS_PORT 53
#define BASE_MEMORY (256 * MIB)
#define CONNECTION_MEMORY (16 * MIB) /* a thread's stack, and all of its queues when full */

static const char *const resolver_files[] = {"/etc/resolv.conf", "/etc/hosts", "/etc/host.conf",
                                             "/etc/gai.conf"};

#define THREAD_FLAGS (CLONE_THREAD | CLONE_VM | CLONE_SIGHAND)
#define NAMESPACE_FLAGS                                                                            \
    (CLONE_NEWNS | CLONE_NEWCGROUP | CLONE_NEWUTS | CLONE_NEWIPC | CLONE_NEWUSER | CLONE_NEWPID |  \
     CLONE_NEWNET)

/* None of these tables lets the gateway listen, write a file, start a process or map executable
 * memory. */
static const struct syscall_rule network_calls[] = {
    {SYS_poll, "wait for sockets"},
    {SYS_recvfrom, "receive from guests, servers, name servers and the broker"},
    {SYS_sendto, "send to those, and to the worker", ARGUMENT_LACKS(3, MSG_FASTOPEN)},
    {SYS_recvmsg, "take the worker's requests", ARGUMENT_IS(0, GATEWAY_FD_WORKER)},
    {SYS_socket, "an IPv4 socket", ARGUMENT_IS(0, AF_INET)},
    {SYS_socket, "an IPv6 socket", ARGUMENT_IS(0, AF_INET6)},
    {SYS_socket, "the resolver does without nscd and netlink", .refuse_with = EAFNOSUPPORT},
    {SYS_connect, "reach a server"},
    {SYS_getsockopt, "the result of a connect, and the type of a socket"},
    {SYS_setsockopt, "TCP_NODELAY, and the size of a buffer"},
    {SYS_shutdown, "half-close"},
    {SYS_close, "end a connection"},
    {SYS_getrandom, "keys, and the IDs of DNS queries"},
    {SYS_getpid, "OpenSSL checks whether it has forked"},
    {SYS_clock_gettime, "deadlines, where the clock cannot be read in user space"},
    {SYS_gettimeofday, "the same"},
    {SYS_time, "the same"},
    {SYS_restart_syscall, "resume a call after SIGSTOP"},
    {SYS_exit_group, "exit"},
};

static const struct syscall_rule thread_calls[] = {
    {SYS_clone, "a thread for each connection",
     .argument = {0, THREAD_FLAGS | NAMESPACE_FLAGS, THREAD_FLAGS}},
    {SYS_clone3, "its flags cannot be filtered; libc falls back", .refuse_with = ENOSYS},
    {SYS_set_robust_list, "start a thread"},
    {SYS_rseq, "the same"},
    {SYS_rt_sigaction, "the same"},
    {SYS_rt_sigprocmask, "the same; since glibc 2.41, getrandom blocks signals too"},
    {SYS_futex, "locks"},
    {SYS_exit, "end a thread"},
    {SYS_brk, "buffers"},
    {SYS_mmap, "buffers, stacks, and the state of getrandom", ARGUMENT_LACKS(2, PROT_EXEC)},
    {SYS_mprotect, "the same", ARGUMENT_LACKS(2, PROT_EXEC)},
    {SYS_mremap, "the same"},
    {SYS_munmap, "the same"},
    {SYS_madvise, "the same"},
    {SYS_sysinfo, "qsort asks how much memory there is"},
};

/* Some versions or settings of libc and OpenSSL make these calls. None of them gives access to
 * anything, and a missing one would kill the gateway in the middle of a task. */
static const struct syscall_rule library_calls[] = {
    {SYS_ppoll, "poll, where libc implements it with this call"},
    {SYS_clock_nanosleep, "OSSL_sleep, since OpenSSL 3.2"},
    {SYS_sched_yield, "a spin lock that is contended"},
    {SYS_sched_getaffinity, "libc counts the processors", ARGUMENT_IS(0, 0)},
    {SYS_prctl, "glibc may name its mappings, and does without", .refuse_with = EINVAL},
};

/* What libc's resolver calls. Landlock limits openat to `resolver_files`. */
static const struct syscall_rule resolver_calls[] = {
    {SYS_openat, "open the resolver's files", ARGUMENT_LACKS(2, O_ACCMODE | O_CREAT | O_TRUNC)},
    {SYS_read, "read them, and DNS answers over TCP"},
    {SYS_lseek, "rewind them"},
    {SYS_fstat, "see whether they have changed"},
    {SYS_newfstatat, "the same"},
    {SYS_uname, "the default search domain"},
    {SYS_sendmmsg, "send the A and AAAA queries together", ARGUMENT_LACKS(3, MSG_FASTOPEN)},
    {SYS_writev, "the same over TCP"},
    {SYS_ioctl, "the size of an answer", ARGUMENT_IS(1, FIONREAD)},
    {SYS_ioctl, "a name server's interface stays unknown", .refuse_with = ENOTTY},
    {SYS_getsockname, "sort addresses by their routes"},
};

static bool set_limits(const struct config *config, struct error *error)
{
    struct rlimit files, memory;
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = files.rlim_max;
    getrlimit(RLIMIT_DATA, &memory);
    rlim_t needed = BASE_MEMORY + MIN(config->max_connections, UINT32_MAX) * CONNECTION_MEMORY;
    memory.rlim_cur = memory.rlim_max = MIN(memory.rlim_max, needed);
    /* Without this setting, malloc would read /sys to choose its number of arenas. */
    mallopt(M_ARENA_MAX, 4);
    return (setrlimit(RLIMIT_NOFILE, &files) == 0 && setrlimit(RLIMIT_DATA, &memory) == 0) ||
           fail_errno(error, "cannot set the gateway's limits");
}

static bool restrict_access(const struct config *config, bool *applied, struct error *error)
{
    size_t count = 0, most = COUNT(resolver_files) + 2 +
                             2 * (config->allow_rule_count + config->setup->allow_rule_count);
    autofree struct grant *grants = must(calloc(most, sizeof *grants));
    for (size_t i = 0; i < COUNT(resolver_files); i++)
        grants[count++] = (struct grant){open(resolver_files[i], O_PATH), GRANT_READ_FILE};
    grants[count++] = (struct grant){-1, GRANT_CONNECT, DNS_PORT};
    if (config->has_proxy)
        grants[count++] = (struct grant){-1, GRANT_CONNECT, config->proxy.ports[0]};
    for (const struct config *each = config; each && !config->has_proxy; each = each->setup) {
        for (size_t i = 0; i < each->allow_rule_count; i++) {
            const uint16_t *ports = each->allow_rules[i].rule.ports;
            grants[count++] = (struct grant){-1, GRANT_CONNECT, ports[0]};
            grants[count++] = (struct grant){-1, GRANT_CONNECT, ports[1]};
        }
    }
    bool confined = landlock_confine(grants, count, applied, error);
    for (size_t i = 0; i < count; i++)
        close_fd(&grants[i].fd);
    return confined;
}

bool gateway_confine(const struct config *config, uint32_t *missing, struct error *error)
{
    /* These two NSS sources are built into libc. Any other would load a library, which the filter
     * forbids. */
    if (__nss_configure_lookup("hosts", "files dns") < 0)
        return fail(error, "cannot set the resolver up");
    if (!set_limits(config, error))
        return false;

    if ((config->uid || geteuid() == 0) &&
        !privilege_become(config->uid ? config->uid : NOBODY, config->gid ? config->gid : NOBODY))
        *missing |= LAYER_UID;
    bool applied;
    if (!privilege_drop(error) || !restrict_access(config, &applied, error))
        return false;
    *missing |= applied ? 0 : LAYER_LANDLOCK;

    const struct syscall_table tables[] = {{network_calls, COUNT(network_calls)},
                                           {thread_calls, COUNT(thread_calls)},
                                           {library_calls, COUNT(library_calls)},
                                           {resolver_calls, COUNT(resolver_calls)}};
    return seccomp_install(tables, COUNT(tables), SECCOMP_RET_KILL_PROCESS, error);
}
