/* The monitor's and the worker's own confinement, tried from within by a child that stands for
 * one that a guest has taken over. No call here would do anything if it were let through. */
#include <fcntl.h>
#include <linux/kvm.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/file/staged.h"
#include "monitor/jail.h"
#include "tests/unit/support/scratch.h"
#include "tests/unit/support/unit.h"
#include "worker/confine.h"

#define KILLED (-SIGSYS)
#define BROKEN 255

static bool as_monitor(int out UNUSED, struct error *error)
{
    return jail_seal(&(struct monitor_launch){MONITOR_RESTORE}, error);
}

static bool as_worker(int out, struct error *error)
{
    uint32_t missing = 0;
    return (out < 0 || dup2(out, WORKER_FD_OUT) >= 0) &&
           worker_confine(&(struct message){MESSAGE_START, .start.has_out = out >= 0}, &missing,
                          error) &&
           missing == 0;
}

/* Returns the call's errno, 0 if it succeeded, or minus the signal that ended the child. */
static int attempt(bool (*confine)(int, struct error *), int out, const long call[5])
{
    pid_t child = fork();
    if (child == 0) {
        struct error error;
        prctl(PR_SET_DUMPABLE, 0);
        if (!confine(out, &error))
            _exit(BROKEN);
        long result = syscall(call[0], call[1], call[2], call[3], call[4]);
        syscall(SYS_exit_group, result < 0 ? errno : 0);
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    return WIFSIGNALED(status) ? -WTERMSIG(status) : WEXITSTATUS(status);
}

#define MONITOR(...) attempt(as_monitor, -1, (long[5]){__VA_ARGS__})
#define WORKER(out, ...) attempt(as_worker, out, (long[5]){__VA_ARGS__})

static const long forbidden[][5] = {
    {SYS_socket, AF_INET, SOCK_STREAM},
    {SYS_socket, AF_UNIX, SOCK_STREAM},
    {SYS_connect, -1},
    {SYS_execve},
    {SYS_clone3},
    {SYS_kill, 0, 0},
    {SYS_ptrace, -1},
    {SYS_mmap, 0, 0, PROT_EXEC},
    {SYS_mprotect, 0, 0, PROT_EXEC},
    {SYS_openat, -1},
};

TEST(test_neither_can_open_connect_execute_or_signal)
{
    for (size_t i = 0; i < COUNT(forbidden); i++) {
        assert_int_equal(attempt(as_monitor, -1, forbidden[i]), KILLED);
        assert_int_equal(attempt(as_worker, -1, forbidden[i]), KILLED);
    }
}

TEST(test_monitor_has_only_the_ioctls_that_run_a_guest)
{
    assert_int_equal(MONITOR(SYS_ioctl, -1, KVM_RUN), EBADF);
    assert_int_equal(MONITOR(SYS_ioctl, -1, KVM_CREATE_VM), KILLED);
    assert_int_equal(MONITOR(SYS_ioctl, -1, KVM_SET_USER_MEMORY_REGION), KILLED);
    assert_int_equal(MONITOR(SYS_ioctl, -1, (long)KVM_GET_REGS), KILLED);
}

TEST(test_monitor_of_a_task_cannot_write_a_snapshot)
{
    assert_int_equal(MONITOR(SYS_pwrite64, MONITOR_FD_SNAPSHOT), KILLED);
    assert_int_equal(MONITOR(SYS_write, MONITOR_FD_SNAPSHOT), KILLED);
}

TEST(test_worker_creates_files_only_beneath_its_folder)
{
    struct scratch box;
    scratch_open(&box);
    assert_int_equal(mkdirat(box.fd, "out", 0755), 0);
    scratch_write(box.fd, "other", "not the worker's", 0666);
    autoclose int out = openat(box.fd, "out", O_RDONLY | O_DIRECTORY);
    const long folder = WORKER_FD_OUT, create = O_WRONLY | O_CREAT;

    assert_int_equal(WORKER(out, SYS_openat, folder, (long)"new", create, 0600), 0);
    assert_int_equal(WORKER(out, SYS_openat, folder, (long)"../new", create, 0600), EACCES);
    assert_int_equal(WORKER(out, SYS_openat, folder, (long)"../other", O_RDONLY), EACCES);
    assert_int_equal(WORKER(out, SYS_unlinkat, folder, (long)"../other"), EACCES);
    assert_int_equal(WORKER(out, SYS_symlinkat, (long)"..", folder, (long)"link"), KILLED);
    scratch_close(&box);
}

/* Begins as that of glibc 2.41 does. */
ssize_t getrandom(void *buffer, size_t length, unsigned flags)
{
    sigprocmask(SIG_BLOCK, NULL, NULL);
    return syscall(SYS_getrandom, buffer, length, flags);
}

/* The second file needs a hidden name, as every file does where there is no O_TMPFILE. */
static bool as_worker_that_swaps_a_file(int out, struct error *error)
{
    struct staged file;
    bool written = as_worker(out, error);
    for (int i = 0; written && i < 2; i++)
        written = staged_open(&file, WORKER_FD_OUT, O_WRONLY, 0600) &&
                  staged_commit(&file, "file", STAGED_SWAP);
    return written;
}

TEST(test_worker_can_choose_a_hidden_name_with_a_newer_libc)
{
    struct scratch box;
    scratch_open(&box);
    assert_int_equal(attempt(as_worker_that_swaps_a_file, box.fd, (long[5]){SYS_exit_group}), 0);
    assert_int_equal(scratch_count(box.fd, "."), 1);
    scratch_close(&box);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_neither_can_open_connect_execute_or_signal),
        cmocka_unit_test(test_monitor_has_only_the_ioctls_that_run_a_guest),
        cmocka_unit_test(test_monitor_of_a_task_cannot_write_a_snapshot),
        cmocka_unit_test(test_worker_creates_files_only_beneath_its_folder),
        cmocka_unit_test(test_worker_can_choose_a_hidden_name_with_a_newer_libc),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
