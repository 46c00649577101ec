#include "guest/system/superuser.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "base/file/io.h"
#include "guest/system/root.h"

#define SUDO "/usr/bin/sudo"
#define SUDOERS "/etc/sudoers.d/mvbox"
#define AGENTS_SAVED_GID 65533

/* Each path gets a copy of itself mounted on top, which root can neither rename nor unmount. The
 * agent's descriptors still lead to the mounts beneath, so it alone can write to the cgroups. */
static const struct {
    const char *path;
    uint64_t attributes;
} covered[] = {
    /* The kernel lets uid 0 write most of these files without any capability. */
    {"/sys", MOUNT_ATTR_RDONLY},
    {"/proc/sys", MOUNT_ATTR_RDONLY},
    {"/proc/irq", MOUNT_ATTR_RDONLY},
    {"/proc/bus", MOUNT_ATTR_RDONLY},
    {"/proc/fs", MOUNT_ATTR_RDONLY},
    /* The agent reads the task's files by these names, and the witness knows the decoys by them. */
    {"/home"},
    {TASK_FOLDER},
};

/* sudo keeps the variables that name the gateway's certificates, and PAM has nothing to check. */
static const char sudoers[] =
    "Defaults !env_reset, !secure_path, always_set_home, !use_pty, !fqdn\n"
    "Defaults !pam_acct_mgmt, !pam_session, !pam_setcred, !syslog\n"
    "ALL ALL=(ALL:ALL) NOPASSWD: ALL\n";

static bool cover(const char *path, uint64_t attributes)
{
    autoclose int copy = open_tree(
        AT_FDCWD, path, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE | AT_SYMLINK_NOFOLLOW);
    struct mount_attr change = {.attr_set = attributes};
    if (copy < 0)
        return errno == ENOENT; /* another kernel may lack a folder of /proc */
    return mount_setattr(copy, "", AT_EMPTY_PATH | AT_RECURSIVE, &change, sizeof change) == 0 &&
           move_mount(copy, "", AT_FDCWD, path, MOVE_MOUNT_F_EMPTY_PATH) == 0;
}

/* The kernel refuses most calls that name the agent, since the caller lacks some of the agent's
 * capabilities, and it drops signals to PID 1. But prlimit() asks only whether all the target's ids
 * equal the caller's, which can never be if they differ from each other. And hidepid does not hide
 * a process from gid 0. */
static bool shield_agent(void)
{
    return setresgid(0, 0, AGENTS_SAVED_GID) == 0 &&
           mount("tmpfs", "/proc/1", "tmpfs", MS_RDONLY, "mode=555") == 0 &&
           root_set_writable("/dev", false);
}

/* An image has no set-id bits. This one gives no more than the capabilities of confine.c. */
static bool enable_sudo(bool has_ordinary_user)
{
    struct stat status;
    autoclose int fd = io_make_folders("/etc/sudoers.d", 0755)
                           ? open(SUDOERS, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0440)
                           : -1;
    return fd >= 0 && io_write_all(fd, sudoers, strlen(sudoers)) &&
           (!has_ordinary_user || stat(SUDO, &status) < 0 || chmod(SUDO, S_ISUID | 0755) == 0);
}

/* git refuses a repository, and pip a cache, that belongs to another user. */
static bool give_folders_to_root(void)
{
    return chown(TASK_FOLDER, 0, 0) == 0 && chown(TASK_HOME, 0, 0) == 0 &&
           (chown(TASK_HOME "/.cache", 0, 0) == 0 || errno == ENOENT);
}

bool superuser_admit(const struct system *system, struct error *error)
{
    struct mount_attr opened = {.attr_clr = MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID};
    if (mount_setattr(AT_FDCWD, "/", 0, &opened, sizeof opened) < 0 ||
        !io_make_folders("/root", 0700) || !enable_sudo(system->as_user) ||
        (!system->as_user && !give_folders_to_root()))
        return fail_errno(error, "cannot prepare the image for root");
    for (size_t i = 0; i < COUNT(covered); i++)
        if (!cover(covered[i].path, covered[i].attributes))
            return fail_errno(error, "cannot protect %s from root", covered[i].path);
    return shield_agent() || fail_errno(error, "cannot protect the agent from root");
}
