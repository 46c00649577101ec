#include "base/confine/privilege.h"

#include <fcntl.h>
#include <grp.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

bool privilege_become(uid_t uid, gid_t gid)
{
    return setgroups(0, NULL) == 0 && setresgid(gid, gid, gid) == 0 &&
           setresuid(uid, uid, uid) == 0;
}

static bool set_capabilities(uint32_t bits)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct data[_LINUX_CAPABILITY_U32S_3] = {{bits, bits, bits}};
    return syscall(SYS_capset, &header, data) == 0;
}

bool privilege_keep_for_exec(void)
{
    return set_capabilities(BIT(CAP_SYS_ADMIN)) &&
           prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, CAP_SYS_ADMIN, 0, 0) == 0;
}

static bool keep_only(uint32_t capabilities, struct error *error)
{
    /* With no_new_privs the bounding set no longer matters: execve() grants nothing. */
    if (!set_capabilities(capabilities) || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return fail_errno(error, "cannot give up capabilities");
    if (setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}) < 0 || prctl(PR_SET_DUMPABLE, 0) < 0)
        return fail_errno(error, "cannot forbid core dumps");
    return true;
}

bool privilege_drop(struct error *error)
{
    if (!keep_only(0, error))
        return false;
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0)
        return fail_errno(error, "cannot arrange to die with the parent process");
    return true;
}

bool privilege_drop_except(uint32_t capabilities, struct error *error)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct held[_LINUX_CAPABILITY_U32S_3] = {{0}};
    syscall(SYS_capget, &header, held);
    return keep_only(held->effective & capabilities, error);
}

int privilege_open_without(const char *path, int flags, int capability)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct held[_LINUX_CAPABILITY_U32S_3];
    if (syscall(SYS_capget, &header, held) < 0)
        return -1;
    struct __user_cap_data_struct fewer[] = {held[0], held[1]};
    fewer[CAP_TO_INDEX(capability)].effective &= ~CAP_TO_MASK(capability);
    autoclose int fd = syscall(SYS_capset, &header, fewer) < 0 ? -1 : open(path, flags);
    return syscall(SYS_capset, &header, held) < 0 ? -1 : take_fd(&fd);
}
