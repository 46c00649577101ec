#include "base/confine/spawn.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/arch.h"
#include "base/confine/privilege.h"

struct launch {
    const struct spawn *spawn;
    int namespaces;
    struct error *error; /* in memory that the child shares; its message stays empty on success */
};

/* Returns a descriptor for the same file that none of the program's will replace. */
static int move_aside(int fd, const struct spawn *spawn)
{
    return fd >= (int)spawn->fd_count ? fd : fcntl(fd, F_DUPFD_CLOEXEC, (int)spawn->fd_count);
}

static bool arrange_fds(const struct spawn *spawn)
{
    int moved[SPAWN_MAX_FDS];
    int null = move_aside(open("/dev/null", O_RDWR | O_CLOEXEC), spawn);
    for (size_t i = 0; i < spawn->fd_count; i++) {
        int source = spawn->fds[i] < 0 && i <= STDERR_FILENO ? null : spawn->fds[i];
        moved[i] = source < 0 ? -1 : move_aside(source, spawn);
        if (moved[i] < 0 && (source >= 0 || i <= STDERR_FILENO))
            return false;
    }
    if (close_range(0, ~0U, CLOSE_RANGE_CLOEXEC) < 0)
        return false;
    for (size_t i = 0; i < spawn->fd_count; i++)
        if (moved[i] >= 0 && dup2(moved[i], (int)i) < 0)
            return false;
    return true;
}

static bool execute(const struct launch *launch, struct error *error)
{
    const struct spawn *spawn = launch->spawn;
    sigset_t none;
    sigemptyset(&none);
    signal(SIGPIPE, SIG_DFL);
    if (setsid() < 0 || prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 ||
        sigprocmask(SIG_SETMASK, &none, NULL) < 0 || !arrange_fds(spawn))
        return fail_errno(error, "cannot prepare to start %s", spawn->path);
    /* A host may forbid this; the program then reports the layers that it could not apply. */
    if (launch->namespaces & CLONE_NEWUSER)
        privilege_keep_for_exec();
    if (spawn->prepare && !spawn->prepare(spawn->argument, error))
        return false;
    execve(spawn->path, spawn->argv, spawn->variables ? spawn->variables : (char *[]){NULL});
    return fail_errno(error, "cannot start %s", spawn->path);
}

/* The child may share the parent's memory, so it changes nothing but its own stack and the
 * error. */
static int child_main(void *argument)
{
    const struct launch *launch = argument;
    execute(launch, launch->error);
    _exit(127);
}

/* Returns once the child runs its program, or has ended. Unless it has to be prepared, the child
 * borrows this process's memory until then, which is faster than copying the page tables. */
static pid_t start(struct launch *launch, int *pidfd)
{
    const struct spawn *spawn = launch->spawn;
    _Alignas(16) char stack[16 * KIB];
    int flags = launch->namespaces | (spawn->is_sibling ? CLONE_PARENT : 0) |
                (spawn->wants_pidfd ? CLONE_PIDFD : 0) | CLONE_VFORK |
                (spawn->prepare ? 0 : CLONE_VM);
    if (spawn->cgroup < 0)
        return clone(child_main, stack + sizeof stack, flags | SIGCHLD, launch, pidfd);
    /* Moving a process into a cgroup later would wait for an RCU grace period. */
    const struct clone_args arguments = {.flags = (uint64_t)flags | CLONE_INTO_CGROUP,
                                         .pidfd = (uintptr_t)pidfd,
                                         .exit_signal = spawn->is_sibling ? 0 : SIGCHLD,
                                         .stack = (uintptr_t)stack,
                                         .stack_size = sizeof stack,
                                         .cgroup = (uint64_t)spawn->cgroup};
    long result = arch_clone3(&arguments, child_main, launch);
    errno = result < 0 ? (int)-result : errno;
    return result < 0 ? -1 : (pid_t)result;
}

/* `report` is empty, and in memory that the child will share. */
static bool start_and_check(const struct spawn *spawn, struct child *child, struct error *report)
{
    /* Root needs no user namespace, and could not change its uid inside one. */
    static const int attempts[] = {CLONE_NEWPID, CLONE_NEWPID | CLONE_NEWUSER, 0};
    pid_t pid = -1;
    for (size_t i = spawn->isolate ? 0 : COUNT(attempts) - 1; pid < 0 && i < COUNT(attempts); i++) {
        pid = start(&(struct launch){spawn, attempts[i], report}, &child->pidfd);
        child->isolated = attempts[i] != 0;
        if (pid < 0 && (errno == ENOMEM || errno == EAGAIN))
            break;
    }
    if (pid < 0)
        return fail_errno(report, "cannot start %s", spawn->path);

    bool has_failed = *report->message;
    if (has_failed && !spawn->is_sibling)
        waitpid(pid, NULL, 0);
    else
        child->pid = pid;
    if (has_failed && spawn->wants_pidfd)
        close(child->pidfd);
    return !has_failed;
}

bool spawn_start(const struct spawn *spawn, struct child *child, struct error *error)
{
    struct error own = {0}, *report = &own;
    if (spawn->prepare)
        report =
            mmap(NULL, sizeof *report, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (report == MAP_FAILED)
        return fail_errno(error, "cannot prepare to start %s", spawn->path);
    bool started = start_and_check(spawn, child, report);
    if (!started)
        *error = *report;
    if (spawn->prepare)
        munmap(report, sizeof *report);
    return started;
}

bool child_signal(const struct child *child, int number)
{
    return child->pid > 0 && pidfd_send_signal(child->pidfd, number, NULL, 0) == 0;
}

void child_kill(struct child *child)
{
    child_signal(child, SIGKILL);
    if (child->pid > 0)
        close(child->pidfd);
    *child = (struct child){0};
}

int child_wait(const struct child *child)
{
    siginfo_t end = {0};
    waitid(WAIT_FOR_PIDFD, (id_t)child->pidfd, &end, WEXITED);
    return end.si_code == CLD_EXITED ? W_EXITCODE(end.si_status, 0) : end.si_status;
}

static bool is_program(const char *folder, const char *name, char path[PATH_MAX])
{
    struct stat status;
    return snprintf(path, PATH_MAX, "%s%s%s", folder, *folder ? "/" : "", name) < PATH_MAX &&
           stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, X_OK) == 0;
}

bool spawn_find(const char *program, char path[PATH_MAX])
{
    if (strchr(program, '/')) {
        autofree char *here = *program == '/' ? NULL : getcwd(NULL, 0);
        return is_program(here ? here : "", program, path);
    }
    const char *search = getenv("PATH");
    autofree char *folders = must(strdup(search ? search : "/usr/local/bin:/usr/bin:/bin"));
    for (char *rest = folders, *folder; (folder = strsep(&rest, ":"));)
        if (*folder == '/' && is_program(folder, program, path))
            return true;
    return false;
}
