/* Runs a command for scripts/with-kvm.
 *
 * The input is a request (proto/request.h), whose first argument is the working directory, and
 * then chunks of standard input, ended by an empty one. The output is chunks of standard output
 * and error, and last one chunk with the exit status. Both use one virtio-serial port. A host
 * without virtio reads its input from a file, and writes its output to a UART. */
#include <fcntl.h>
#include <net/if.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/pidfd.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <termios.h>

#include "base/file/io.h"
#include "proto/request.h"
#include "vm/emulated/init.h"

#define PORT 1
#define ROOT "/root"
/* Each user attaches as itself, so that what a worker creates is its own. */
#define SHARING "trans=virtio,cache=loose,msize=512000,access=user"
#define PACKED_REQUEST "/request"
#define PACKED_OUTPUT "/dev/ttyS1"
#define STATUS_STREAM 3

struct chunk {
    uint32_t stream, size;
    char data[32 * KIB - 8];
};
#define CHUNK_HEADER offsetof(struct chunk, data)

struct mount {
    const char *source, *target, *type;
    unsigned long flags;
    const char *options;
};

static bool mount_all(const struct mount *mounts, size_t count, struct error *error)
{
    for (const struct mount *next = mounts; next < mounts + count; next++) {
        mkdir(next->target, 0755);
        if (mount(next->source, next->target, next->type, next->flags, next->options) < 0)
            return fail_errno(error, "cannot mount %s", next->target);
    }
    return true;
}

static bool enter_shared_root(struct error *error)
{
    static const struct mount mounts[] = {
        {"host", ROOT, "9p", MS_NOATIME, SHARING},
        {"/dev", ROOT "/dev", NULL, MS_BIND},
        {"/proc", ROOT "/proc", NULL, MS_BIND},
        {"/sys", ROOT "/sys", NULL, MS_BIND},
    };
    /* A host of another architecture than the real one needs programs of its own. */
    static const struct mount programs = {"usr", ROOT "/usr", "9p", MS_NOATIME, SHARING};
    return mount_all(mounts, COUNT(mounts), error) &&
           (!getenv("own_usr") || mount_all(&programs, 1, error)) && host_enter_root(ROOT, error);
}

/* Does what a distribution does when it boots. */
static bool prepare_system(struct error *error)
{
    static const struct mount mounts[] = {
        {"cgroup", "/sys/fs/cgroup", "cgroup2"},
        {"devpts", "/dev/pts", "devpts"},
        {"shm", "/dev/shm", "tmpfs", 0, "size=75%"},
        {"run", "/run", "tmpfs", 0, "mode=755"},
    };
    if (!mount_all(mounts, COUNT(mounts), error))
        return false;
    autoclose int network = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (symlink("/proc/self/fd", "/dev/fd") < 0 || symlink("fd/0", "/dev/stdin") < 0 ||
        symlink("fd/1", "/dev/stdout") < 0 || symlink("fd/2", "/dev/stderr") < 0 ||
        !io_write_text(AT_FDCWD, "/sys/fs/cgroup/cgroup.subtree_control", "+cpu +memory +pids") ||
        ioctl(network, SIOCSIFFLAGS, &(struct ifreq){.ifr_name = "lo", .ifr_flags = IFF_UP}) < 0)
        return fail_errno(error, "cannot set up /dev, the cgroups and the loopback interface");
    return true;
}

static _Noreturn void execute(const struct request *request, int pipes[3][2])
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        dup2(pipes[fd][fd != STDIN_FILENO], fd);
    environ = request->variables;
    setsid();
    if (chdir(request->arguments[0]) == 0)
        execvp(request->arguments[1], request->arguments + 1);
    int status = errno == ENOENT ? 127 : 126;
    dprintf(STDERR_FILENO, "with-kvm: cannot run %s in %s: %m\n", request->arguments[1],
            request->arguments[0]);
    _exit(status);
}

static _Noreturn void pass_input(int port, int pipe)
{
    static struct chunk chunk;
    while (io_read_all(port, &chunk, CHUNK_HEADER) && chunk.size > 0 &&
           chunk.size <= sizeof chunk.data && io_read_all(port, chunk.data, chunk.size) &&
           io_write_all(pipe, chunk.data, chunk.size))
        continue;
    _exit(EXIT_SUCCESS);
}

/* Returns when the command has ended and the pipes are empty. */
static void pass_output(int port, int pipes[3][2], int command)
{
    static struct chunk chunk;
    struct pollfd polls[] = {{command, POLLIN}, {pipes[1][0], POLLIN}, {pipes[2][0], POLLIN}};
    while (poll(polls, COUNT(polls), -1) > 0 && (polls[1].revents || polls[2].revents)) {
        for (uint32_t stream = STDOUT_FILENO; stream <= STDERR_FILENO; stream++) {
            if (!polls[stream].revents)
                continue;
            ssize_t size = read(polls[stream].fd, chunk.data, sizeof chunk.data);
            chunk.stream = stream;
            chunk.size = (uint32_t)size;
            if (size <= 0 || !io_write_all(port, &chunk, CHUNK_HEADER + chunk.size))
                polls[stream].fd = -1;
        }
    }
}

/* Runs in a child of PID 1, which is left free to reap orphans. */
static bool supervise(int input, int output, const struct request *request, struct error *error)
{
    int pipes[3][2];
    for (size_t i = 0; i < COUNT(pipes); i++)
        if (pipe2(pipes[i], O_CLOEXEC) < 0)
            return fail_errno(error, "cannot create a pipe");
    pid_t command = fork();
    if (command == 0)
        execute(request, pipes);
    int ended = pidfd_open(command, 0);
    if (ended < 0)
        return fail_errno(error, "cannot start the command");
    close(pipes[0][0]);
    close(pipes[1][1]);
    close(pipes[2][1]);
    if (fork() == 0)
        pass_input(input, pipes[0][1]);
    close(pipes[0][1]);
    pass_output(output, pipes, ended);

    int status;
    waitpid(command, &status, 0);
    sync();
    const uint32_t last[] = {STATUS_STREAM, sizeof last[0],
                             WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status)};
    if (!io_write_all(output, last, sizeof last))
        return fail_errno(error, "cannot report the exit status");
    for (;;)
        pause();
}

static bool run(int input, int output, const struct request *request, struct error *error)
{
    if (!prepare_system(error))
        return false;
    pid_t supervisor = fork();
    if (supervisor == 0)
        return supervise(input, output, request, error);
    while (supervisor > 0 && wait(NULL) != supervisor)
        continue;
    return fail(error, "the command was lost");
}

bool host_run_command(struct error *error)
{
    struct request request;
    int port = host_open_port(PORT, error);
    if (port < 0 || !enter_shared_root(error))
        return false;
    if (!request_read(port, &request))
        return fail_errno(error, "cannot read the command");
    return run(port, port, &request, error);
}

bool host_run_packed_command(struct error *error)
{
    struct request request;
    int input = open(PACKED_REQUEST, O_RDONLY | O_CLOEXEC);
    if (input < 0 || !request_read(input, &request) || !io_make_folders(request.arguments[0], 0755))
        return fail_errno(error, "cannot read the command");

    struct termios raw = {.c_cflag = CS8 | CLOCAL};
    cfsetspeed(&raw, B115200);
    int output = open(PACKED_OUTPUT, O_WRONLY | O_NOCTTY | O_CLOEXEC);
    if (output < 0 || tcsetattr(output, TCSANOW, &raw) < 0)
        return fail_errno(error, "cannot open " PACKED_OUTPUT);
    return run(input, output, &request, error);
}
