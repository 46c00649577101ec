#include "cli/doctor/tasks.h"

#include <fcntl.h>
#include <ftw.h>
#include <inttypes.h>
#include <netinet/in.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/wait.h>

#include "base/confine/spawn.h"
#include "base/file/io.h"
#include "base/json.h"

#define INPUT "sent by the host\n"
#define OUTPUT "SENT BY THE HOST\n"
#define SERVER_NAME "doctor.test"
#define SERVER_REPLY "reached\n"

/* The first task also pays for a new MVBOX_HOME: its key, and the digests of the kernel and the
 * image. So it is one whose time is long anyway. */
static const struct trial {
    const char *name, *purpose;
    const char *script; /* $1 is the server's name and port */
    const char *options[3];
    const char *start, *status, *output; /* what the result must say */
    const char *timeout;                 /* NULL for one that no host reaches */
    bool returns_file, needs_server;
} trials[] = {
    {"save", "made a snapshot", "echo up", {NULL}, "snapshot", "exited", "up\n"},
    {"restore", "restored that snapshot", "echo up", {NULL}, "snapshot", "exited", "up\n"},
    {"cold", "booted a kernel", "echo up", {"--cold"}, "cold", "exited", "up\n"},
    {"cpus",
     "made one with two vCPUs, and used both",
     "taskset 1 echo a; taskset 2 echo b; nproc",
     {"--cpus=2"},
     "snapshot",
     "exited",
     "a\nb\n2\n"},
    {"files",
     "passed a file each way",
     "tr a-z A-Z <input >output",
     {"--in=input", "--out=out"},
     "snapshot",
     "exited",
     "",
     .returns_file = true},
    {"gateway",
     "reached a server on this host's loopback",
     "nc ${1%:*} ${1#*:}",
     {NULL},
     "snapshot",
     "exited",
     SERVER_REPLY,
     .needs_server = true},
    {"timeout",
     "stopped a task after 1 s",
     "sleep 600",
     {NULL},
     "snapshot",
     "timeout",
     "",
     .timeout = "1s"},
};

struct runner {
    struct supervisor *supervisor;
    enum accel accel;
    const char *kernel; /* an absolute path, or NULL */
    char folder[PATH_MAX];
    struct watch server, child;
    char address[32]; /* of the server, as a guest names it */
};

static void answer_client(void *owner, short events)
{
    const struct runner *runner = owner;
    (void)events;
    autoclose int client = accept4(runner->server.fd, NULL, NULL, SOCK_CLOEXEC);
    send(client, SERVER_REPLY, strlen(SERVER_REPLY), MSG_NOSIGNAL);
}

static bool start_server(struct runner *runner, struct error *error)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    autoclose int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || bind(fd, &address, size) < 0 || listen(fd, 1) < 0 ||
        getsockname(fd, &address, &size) < 0)
        return fail_errno(error, "cannot listen on 127.0.0.1");
    snprintf(runner->address, sizeof runner->address, SERVER_NAME ":%u", ntohs(address.sin_port));
    watch_open(&runner->server, &runner->supervisor->loop, take_fd(&fd), POLLIN, answer_client,
               runner);
    return true;
}

static void on_child_exit(void *owner, short events)
{
    (void)events;
    watch_close(owner);
}

static bool wait_for_child(struct runner *runner, pid_t pid, struct error *error)
{
    int exit_fd = pidfd_open(pid, 0);
    bool waiting = exit_fd >= 0 || fail_errno(error, "cannot wait for 'mvbox run'");
    if (waiting)
        watch_open(&runner->child, &runner->supervisor->loop, exit_fd, POLLIN, on_child_exit,
                   &runner->child);
    while (waiting && watch_is_open(&runner->child))
        waiting = supervisor_step(runner->supervisor, NEVER, error);
    watch_close(&runner->child);
    if (!waiting)
        kill(pid, SIGTERM);
    waitpid(pid, NULL, 0);
    return waiting;
}

static bool enter_folder(void *folder, struct error *error)
{
    return chdir(folder) == 0 || fail_errno(error, "cannot enter %s", (char *)folder);
}

#define ADD_WORDS(words, ...)                                                                      \
    buffer_append(words, (const char *[]){__VA_ARGS__}, sizeof(const char *[]){__VA_ARGS__})

/* Makes `words` the arguments of mvbox, ended by NULL. */
static void write_command(struct buffer *words, const struct runner *runner,
                          const struct trial *trial)
{
    /* The slowest hosts that this runs on are emulated, and take minutes. */
    ADD_WORDS(words, "mvbox", "run", "--json", "--image=base", "--memory=128M",
              "--start-timeout=10m", "--timeout", trial->timeout ? trial->timeout : "10m");
    ADD_WORDS(words, "--accel", runner->accel == ACCEL_KVM ? "kvm" : "emulated");
    if (runner->kernel)
        ADD_WORDS(words, "--kernel", runner->kernel);
    if (trial->needs_server)
        ADD_WORDS(words, "--allow", runner->address, "--resolve", SERVER_NAME "=127.0.0.1");
    for (const char *const *option = trial->options; *option; option++)
        ADD_WORDS(words, *option);
    ADD_WORDS(words, "sh", "-c", trial->script, "sh", runner->address, NULL);
}

/* Returns the result object; NULL with an error. */
static json_t *run_mvbox(struct runner *runner, const struct trial *trial, struct error *error)
{
    autobuffer struct buffer words = {0};
    write_command(&words, runner, trial);
    autoclose int output = io_memory_file("", 0);
    const struct spawn spawn = {.path = SUPERVISOR_PATH(runner->supervisor, "bin/mvbox"),
                                .argv = (char **)buffer_data(&words),
                                .fds = {-1, output, -1},
                                .fd_count = 3,
                                .cgroup = -1,
                                .prepare = enter_folder,
                                .argument = runner->folder,
                                .variables = environ};
    struct child child;
    if (!spawn_start(&spawn, &child, error) || !wait_for_child(runner, child.pid, error))
        return NULL;
    json_t *result = lseek(output, 0, SEEK_SET) == 0 ? json_loadfd(output, 0, NULL) : NULL;
    if (!result)
        error_set(error, ERROR_HOST, 0, "'mvbox run' ended without a result");
    return result;
}

static bool expect(const json_t *result, const char *field, const char *value, struct error *error)
{
    if (field_is(result, field, value))
        return true;
    const char *message = field_text(json_object_get(result, "error"), "message");
    return fail(error, "its %s was '%s', not '%s'%s%s", field, field_text(result, field), value,
                *message ? ": " : "", message);
}

static bool check_result(const struct trial *trial, const json_t *result, int folder,
                         struct error *error)
{
    if (!expect(result, "status", trial->status, error) || !expect(result, "stderr", "", error) ||
        !expect(result, "stdout", trial->output, error) ||
        !expect(result, "start", trial->start, error))
        return false;
    char text[2 * sizeof OUTPUT];
    return !trial->returns_file ||
           (io_read_text(folder, "out/output", text, sizeof text) && strcmp(text, OUTPUT) == 0) ||
           fail(error, "the file that it wrote did not come back whole");
}

static bool run_trials(struct runner *runner, int folder, doctor_task_done *on_done, void *owner,
                       struct error *error)
{
    for (const struct trial *trial = trials; trial < trials + COUNT(trials); trial++) {
        json_auto_t *result = run_mvbox(runner, trial, error);
        if (!result && error->code == ERROR_CANCELLED)
            return false;
        bool passed = result && check_result(trial, result, folder, error);
        const json_t *timings = json_object_get(result, "timings_ms");
        char detail[160];
        snprintf(detail, sizeof detail,
                 "%s: start %" PRIu64 " ms, run %" PRIu64 " ms, in all %" PRIu64 " ms",
                 trial->purpose, field_count(timings, "start"), field_count(timings, "run"),
                 field_count(timings, "total"));
        on_done(owner, trial->name, passed, passed ? detail : error->message);
    }
    return true;
}

static bool fill_folder(int folder, struct error *error)
{
    /* These are relative, and so lie in the folder where each task runs. */
    setenv("MVBOX_HOME", "home", true);
    setenv("MVBOX_CACHE", "cache", true);
    autoclose int input = openat(folder, "input", O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    return (input >= 0 && io_write_all(input, INPUT, strlen(INPUT))) ||
           fail_errno(error, "cannot write to a temporary folder");
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

bool doctor_run_tasks(struct supervisor *supervisor, const struct settings *settings,
                      doctor_task_done *on_done, void *owner, struct error *error)
{
    autofree char *kernel = settings->kernel ? realpath(settings->kernel, NULL) : NULL;
    if (settings->kernel && !kernel)
        return fail_errno(error, "cannot find %s", settings->kernel);
    struct runner runner = {supervisor, settings->accel, kernel};
    const char *parent = getenv("TMPDIR");
    parent = parent && *parent ? parent : P_tmpdir;
    snprintf(runner.folder, sizeof runner.folder, "%s/mvbox-doctor-XXXXXX", parent);
    if (!mkdtemp(runner.folder))
        return fail_errno(error, "set TMPDIR to a writable folder; cannot use %s", parent);
    autoclose int folder = open(runner.folder, O_PATH | O_CLOEXEC);
    bool tried = fill_folder(folder, error) && start_server(&runner, error) &&
                 run_trials(&runner, folder, on_done, owner, error);
    watch_close(&runner.server);
    nftw(runner.folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    return tried;
}
