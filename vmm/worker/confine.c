#include "worker/confine.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "base/confine/landlock.h"
#include "base/confine/privilege.h"
#include "base/confine/seccomp.h"
#include "base/json.h"

#define MAX_MEMORY (256 * MIB)
#define MAX_FILES 4096

/* None of these calls can reach a network, start a process or make memory executable. */
static const struct syscall_rule relaying[] = {
    {SYS_poll, "wait for the broker, the guest and the channels"},
    {SYS_read, "the stream and the channels"},
    {SYS_write, "the same, and returned files"},
    {SYS_writev, "the channels"},
    {SYS_recvmsg, "receive from the broker", ARGUMENT_IS(0, WORKER_FD_BROKER)},
    {SYS_sendmsg, "send to the broker", ARGUMENT_IS(0, WORKER_FD_BROKER)},
    {SYS_sendmsg, "send to the gateway", ARGUMENT_IS(0, WORKER_FD_GATEWAY)},
    {SYS_socketpair, "a connection to the gateway, or a relay", ARGUMENT_IS(0, AF_UNIX),
     AND_ARGUMENT_IS(1, SOCK_STREAM | SOCK_NONBLOCK)},
    {SYS_dup, "a channel for each of its directions"},
    {SYS_shutdown, "end one of them"},
    {SYS_close, "end a channel or a file"},
    {SYS_brk, "buffers"},
    {SYS_mmap, "the same", ARGUMENT_LACKS(2, PROT_EXEC)},
    {SYS_mremap, "the same"},
    {SYS_munmap, "the same"},
    {SYS_madvise, "malloc asks for huge pages, and does without", ARGUMENT_IS(2, MADV_HUGEPAGE),
     .refuse_with = EINVAL},
    {SYS_restart_syscall, "go on after being stopped"},
    {SYS_exit_group, "end"},
};

/* Landlock confines these calls to the folder for returned files. */
static const struct syscall_rule receiving[] = {
    {SYS_openat, "create files and enter folders"},
    {SYS_mkdirat, "create folders"},
    {SYS_linkat, "name a file that is whole"},
    {SYS_renameat, "put it in the place of another"},
    {SYS_unlinkat, "remove one that is not whole"},
    {SYS_newfstatat, "see whether a name is taken"},
    {SYS_getrandom, "choose a temporary name"},
};

bool worker_confine(const struct message *start, uint32_t *missing, struct error *error)
{
    json_seed();
    if (start->start.uid && !privilege_become(start->start.uid, start->start.gid))
        *missing |= LAYER_UID;
    if (!privilege_drop(error))
        return false;
    struct rlimit memory;
    getrlimit(RLIMIT_DATA, &memory);
    memory.rlim_cur = memory.rlim_max = MIN(memory.rlim_max, MAX_MEMORY);
    if (setrlimit(RLIMIT_DATA, &memory) < 0)
        return fail_errno(error, "cannot limit the worker's memory");
    /* Each connection takes two descriptors. */
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = files.rlim_max = MIN(files.rlim_max, MAX_FILES);
    if (setrlimit(RLIMIT_NOFILE, &files) < 0)
        return fail_errno(error, "cannot limit the worker's descriptors");

    bool has_out = start->start.has_out, applied;
    const struct grant out = {WORKER_FD_OUT, GRANT_CREATE_FOLDER};
    if (!landlock_confine(&out, has_out, &applied, error))
        return false;
    *missing |= applied ? 0 : LAYER_LANDLOCK;

    const struct syscall_table tables[] = {{relaying, COUNT(relaying)},
                                           {receiving, COUNT(receiving)}};
    return seccomp_install(tables, has_out ? 2 : 1, SECCOMP_RET_KILL_PROCESS, error);
}
