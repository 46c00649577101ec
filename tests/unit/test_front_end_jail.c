/* The confinement of mvbox serve and mvbox mcp, tried from within by a child that stands for one
 * that a client has taken over. No call here would do any harm if it were let through. */
#include <fcntl.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/confine/privilege.h"
#include "base/confine/seccomp.h"
#include "client/confine.h"
#include "tests/unit/support/scratch.h"
#include "tests/unit/support/unit.h"

#define BROKEN 255
#define NOBODY 65534

static void confine(enum front_end kind, int folder)
{
    struct error error;
    if (!front_end_confine(kind, &folder, folder >= 0, &error))
        syscall(SYS_exit_group, BROKEN);
}

static int status_of(pid_t child)
{
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFEXITED(status));
    return WEXITSTATUS(status);
}

/* Returns the call's errno, or 0 if it succeeded. */
static int attempt(enum front_end kind, int folder, const long call[5])
{
    pid_t child = fork();
    if (child == 0) {
        confine(kind, folder);
        long result = syscall(call[0], call[1], call[2], call[3], call[4]);
        syscall(SYS_exit_group, result < 0 ? errno : 0);
    }
    return status_of(child);
}

#define HTTP(folder, ...) attempt(FRONT_END_HTTP, folder, (long[5]){__VA_ARGS__})
#define STDIO(folder, ...) attempt(FRONT_END_STDIO, folder, (long[5]){__VA_ARGS__})

TEST(test_neither_can_execute_connect_signal_or_write)
{
    static const long forbidden[][5] = {
        {SYS_execve},
        {SYS_execveat, -1},
        {SYS_clone3},
        {SYS_socket, -1},
        {SYS_connect, -1},
        {SYS_socketpair, AF_UNIX, SOCK_DGRAM},
        {SYS_sendto, -1, 0, 0, MSG_FASTOPEN},
        {SYS_kill, 0, 0},
        {SYS_pidfd_open, -1},
        {SYS_fcntl, -1, F_SETOWN},
        {SYS_ptrace, -1},
        {SYS_process_vm_readv},
        {SYS_prctl, PR_SET_DUMPABLE, 1},
        {SYS_mmap, 0, 0, PROT_EXEC},
        {SYS_openat, -1, 0, O_WRONLY},
        {SYS_unlinkat, -1},
        {SYS_ioctl, -1},
    };
    for (size_t i = 0; i < COUNT(forbidden); i++) {
        assert_int_equal(attempt(FRONT_END_HTTP, -1, forbidden[i]), ENOSYS);
        assert_int_equal(attempt(FRONT_END_STDIO, -1, forbidden[i]), ENOSYS);
    }
}

TEST(test_they_read_only_beneath_their_folders)
{
    struct scratch home;
    scratch_open(&home);
    assert_int_equal(mkdirat(home.fd, "audit", 0755), 0);
    scratch_write(home.fd, "audit/record", "to be read", 0666);
    scratch_write(home.fd, "key", "not to be read", 0666);
    autoclose int folder = openat(home.fd, "audit", O_RDONLY | O_DIRECTORY);
    const struct open_how reading = {O_RDONLY}, writing = {O_WRONLY};
    const long size = sizeof reading;

    assert_int_equal(HTTP(folder, SYS_openat, folder, (long)"record"), 0);
    assert_int_equal(HTTP(folder, SYS_openat, folder, (long)"../key"), EACCES);
    assert_int_equal(STDIO(folder, SYS_openat2, folder, (long)"record", (long)&reading, size), 0);
    assert_int_equal(STDIO(folder, SYS_openat2, folder, (long)"record", (long)&writing, size),
                     EACCES);
    assert_int_equal(STDIO(folder, SYS_openat2, folder, (long)"../key", (long)&reading, size),
                     EACCES);
    scratch_close(&home);
}

/* The kernel gives the files in /proc of an undumpable process to root. */
TEST(test_its_own_user_cannot_read_its_memory)
{
    pid_t child = fork();
    if (child == 0) {
        struct stat before, after;
        if (geteuid() == 0)
            privilege_become(NOBODY, NOBODY);
        prctl(PR_SET_DUMPABLE, 1);
        bool known = stat("/proc/self/mem", &before) == 0;
        confine(FRONT_END_HTTP, -1);
        known &= stat("/proc/self/mem", &after) == 0;
        syscall(SYS_exit_group, !known || after.st_uid == before.st_uid);
    }
    assert_int_equal(status_of(child), 0);
}

TEST(test_a_kernel_without_landlock_gives_a_warning)
{
    static const struct syscall_rule old_kernel = {SYS_landlock_create_ruleset,
                                                   .refuse_with = ENOSYS};
    autoclose int log = memfd_create("log", 0);
    pid_t child = fork();
    if (child == 0) {
        struct error error;
        dup2(log, STDERR_FILENO);
        seccomp_install(&(struct syscall_table){&old_kernel, 1}, 1, SECCOMP_RET_ALLOW, &error);
        confine(FRONT_END_HTTP, -1);
        syscall(SYS_exit_group, 0);
    }
    char text[400] = "";
    assert_int_equal(status_of(child), 0);
    assert_true(pread(log, text, sizeof text - 1, 0) > 0);
    assert_non_null(strstr(text, "warning: this kernel has no Landlock"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_neither_can_execute_connect_signal_or_write),
        cmocka_unit_test(test_they_read_only_beneath_their_folders),
        cmocka_unit_test(test_its_own_user_cannot_read_its_memory),
        cmocka_unit_test(test_a_kernel_without_landlock_gives_a_warning),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
