#include "guest/execution/execution.h"

#include <fcntl.h>
#include <linux/sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/file/io.h"
#include "guest/build.h"
#include "guest/execution/launch.h"
#include "guest/execution/terminal.h"

#define STOP_CHECK_MS 100

struct execution {
    struct execution *next;
    uint32_t operation;
    int cgroup;
    int streams[STREAM_COUNT]; /* the agent's ends, while the link does not have them */
    pid_t pid;                 /* of the first process; 0 once it has ended */
    int status;
    struct terminal terminal;
    bool reports_limits;
    uint64_t refused_forks;      /* how many the sandbox had had when that was last read */
    char name[CGROUP_NAME_SIZE]; /* of its cgroup */
};

/* Each cgroup is removed only when the next execution has ended, so that a task with only one does
 * not wait for that. */
static void destroy(struct executions *all, struct execution *execution)
{
    if (*all->stale_cgroup)
        unlinkat(all->system->cgroup, all->stale_cgroup, AT_REMOVEDIR);
    memcpy(all->stale_cgroup, execution->name, sizeof execution->name);
    for (unsigned i = 0; i < STREAM_COUNT; i++)
        close_fd(&execution->streams[i]);
    terminal_close(&execution->terminal);
    close_fd(&execution->cgroup);
    free(execution);
}

static bool make_cgroup(struct executions *all, struct execution *execution, struct error *error)
{
    char *name = execution->name;
    snprintf(name, sizeof execution->name, "%u", all->made++);
    if (mkdirat(all->system->cgroup, name, 0755) == 0)
        execution->cgroup = openat(all->system->cgroup, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    /* A job that has lost one process to the out-of-memory killer tends to hang. */
    return (execution->cgroup >= 0 && io_write_text(execution->cgroup, "memory.oom.group", "1")) ||
           fail_errno(error, "cannot make a cgroup for the task");
}

/* Opens the agent's end of a stream, and the task's. */
static bool open_stream(const struct terminal *terminal, unsigned stream, int *ours, int *theirs)
{
    int ends[2];
    if (terminal->master >= 0 && stream <= STREAM_STDOUT) {
        *ours = fcntl(terminal->master, F_DUPFD_CLOEXEC, 0);
        *theirs = fcntl(terminal->slave, F_DUPFD_CLOEXEC, 0);
    } else if (pipe2(ends, O_CLOEXEC) == 0) {
        *ours = ends[stream_is_input(stream)];
        *theirs = ends[!stream_is_input(stream)];
    }
    return *ours >= 0 && *theirs >= 0;
}

static bool make_streams(struct execution *execution, int theirs[STREAM_COUNT], struct error *error)
{
    for (unsigned i = 0; i < STREAM_COUNT; i++) {
        if (!open_stream(&execution->terminal, i, &execution->streams[i], &theirs[i]))
            return fail_errno(error, "cannot make a pipe for the task");
        /* Only its owner can open a pipe again, as /dev/stdout. */
        if (fchown(theirs[i], TASK_UID, TASK_UID) < 0)
            return fail_errno(error, "cannot give a pipe to the task");
    }
    return true;
}

static bool fork_launcher(struct execution *execution, enum identity identity, struct error *error)
{
    int theirs[STREAM_COUNT] = {-1, -1, -1, -1, -1};
    struct clone_args arguments = {
        .flags = CLONE_INTO_CGROUP, .exit_signal = SIGCHLD, .cgroup = (uint64_t)execution->cgroup};
    bool forked = make_streams(execution, theirs, error);
    if (forked) {
        execution->pid = (pid_t)syscall(SYS_clone3, &arguments, sizeof arguments);
        if (execution->pid == 0)
            launch_main(theirs, identity);
        forked = execution->pid > 0 || fail_errno(error, "cannot start a process for the task");
    }
    for (unsigned i = 0; i < STREAM_COUNT; i++)
        close_fd(&theirs[i]);
    return forked;
}

/* Another job can stop the launcher with a signal, and the agent would then wait for good. */
static void end_if_stopped(const struct execution *execution)
{
    struct pollfd answer = {execution->streams[STREAM_RESULTS], POLLIN, 0};
    for (siginfo_t change = {0}; poll(&answer, 1, STOP_CHECK_MS) == 0;)
        if (waitid(P_PID, (id_t)execution->pid, &change, WSTOPPED | WNOHANG) == 0 && change.si_pid)
            kill(execution->pid, SIGKILL);
}

static bool await_launcher(struct executions *all, const struct execution *execution,
                           struct error *error)
{
    char text[sizeof error->message] = "";
    end_if_stopped(execution);
    if (!io_read_all(execution->streams[STREAM_RESULTS], text, 1)) {
        ssize_t size = read(execution->streams[STREAM_STDERR], text, sizeof text - 1);
        return fail(error, "cannot confine the task: %.*s", (int)MAX(size - 1, 0), text);
    }
    for (unsigned i = 0; i < STREAM_COUNT; i++)
        if (!io_set_nonblocking(execution->streams[i]))
            return fail_errno(error, "cannot set up the task's streams");
    autoclose int launcher = pidfd_open(execution->pid, 0);
    int listener = pidfd_getfd(launcher, text[0], 0);
    if (listener < 0)
        return fail_errno(error, "cannot listen to the task's filter");
    network_trap(all->network, listener);
    return true;
}

/* Makes the standby, which has a terminal if `size` has rows. */
static bool prepare(struct executions *all, const struct terminal_size *size, struct error *error)
{
    struct execution *execution = must(malloc(sizeof *execution));
    *execution =
        (struct execution){.cgroup = -1, .streams = {-1, -1, -1, -1, -1}, .terminal = {-1, -1}};
    if ((size->rows && !terminal_open(&execution->terminal, size, error)) ||
        !make_cgroup(all, execution, error) || !fork_launcher(execution, all->identity, error) ||
        !await_launcher(all, execution, error)) {
        destroy(all, execution);
        return false;
    }
    all->standby = execution;
    return true;
}

bool executions_prepare(struct executions *all, struct error *error)
{
    return all->standby || prepare(all, &(struct terminal_size){0}, error);
}

/* It exits when its streams close. */
static void discard_standby(struct executions *all)
{
    if (all->standby)
        destroy(all, all->standby);
    all->standby = NULL;
}

static bool choose_identity(struct executions *all, uint32_t flags, struct error *error)
{
    enum identity identity = flags & EXECUTE_BUILD       ? IDENTITY_BUILDER
                             : !all->system->grants_root ? IDENTITY_TASK
                             : flags & EXECUTE_ROOT      ? IDENTITY_ROOT
                                                         : IDENTITY_SUDOER;
    if (identity == all->identity || all->identity == IDENTITY_BUILDER)
        return true;
    discard_standby(all); /* which is someone else */
    all->identity = identity;
    return identity != IDENTITY_BUILDER || build_begin(all->system, error);
}

static struct execution **find(struct executions *all, uint32_t operation)
{
    struct execution **place = &all->running;
    while (*place && (*place)->operation != operation)
        place = &(*place)->next;
    return place;
}

/* The limits that it has reached. That on processes counts only if it has been reached anew. */
static uint8_t take_limits(const struct executions *all, struct execution *execution)
{
    uint64_t earlier = execution->refused_forks;
    execution->refused_forks = io_read_counter(all->system->cgroup, "pids.events", "max ");
    return (io_read_counter(execution->cgroup, "memory.events", "oom_kill ") ? LIMIT_MEMORY : 0) |
           (execution->refused_forks > earlier ? LIMIT_PIDS : 0) |
           (system_disk_is_full(all->system) ? LIMIT_DISK : 0);
}

static void send_limits(const struct executions *all, struct execution *execution)
{
    if (execution->reports_limits)
        link_send(all->link, FRAME_LIMITS, execution->operation,
                  &(uint8_t){take_limits(all, execution)}, 1);
}

/* What the command has left running must not keep its terminal's output open. */
static void hang_up(const struct executions *all, struct execution *execution)
{
    if (execution->terminal.master < 0)
        return;
    terminal_close(&execution->terminal);
    link_drain(all->link, execution->operation, STREAM_STDOUT);
    link_reset(all->link, execution->operation, STREAM_STDIN);
}

static void mark(void *owner, uint32_t operation)
{
    struct executions *all = owner;
    struct execution *execution = *find(all, operation);
    if (execution && execution->terminal.master >= 0 && terminal_leader(&execution->terminal) < 0)
        hang_up(all, execution);
    if (execution)
        send_limits(all, execution);
    const struct frame_mark frame = {{link_position(all->link, operation, STREAM_STDOUT),
                                      link_position(all->link, operation, STREAM_STDERR)}};
    network_drain(all->network);
    witness_drain(all->witness);
    link_send(all->link, FRAME_MARK, operation, &frame, sizeof frame);
}

static void attach_nothing(struct executions *all, uint32_t operation, unsigned stream)
{
    link_attach_fd(all->link, operation, stream, !stream_is_input(stream),
                   open("/dev/null", O_RDWR | O_CLOEXEC));
}

/* The new host opens every channel, since it cannot know which have ended here. */
static bool take_up(struct executions *all, uint32_t operation, bool has_results)
{
    for (unsigned i = 0; i < STREAM_RESULTS + (unsigned)has_results; i++)
        if (!link_adopt(all->link, operation, i))
            attach_nothing(all, operation, i);
    return true;
}

/* Reports an execution as failed without starting it. This happens when earlier executions have
 * used up the task's processes or memory. */
static bool refuse(struct executions *all, uint32_t operation)
{
    struct frame_exited exited = {.code = EXIT_FAILED};
    exited.limits = io_read_counter(all->system->cgroup, "pids.events", "max ") ? LIMIT_PIDS : 0;
    for (unsigned i = 0; i < STREAM_COUNT; i++)
        attach_nothing(all, operation, i);
    link_send(all->link, FRAME_EXITED, operation, &exited, sizeof exited);
    return true;
}

bool executions_start(struct executions *all, uint32_t operation, const struct frame_execute *frame,
                      struct error *error)
{
    uint32_t flags = frame->flags;
    if (flags & EXECUTE_RESUMED)
        return take_up(all, operation, flags & EXECUTE_RESULTS);
    if (frame->terminal.rows)
        discard_standby(all); /* which has pipes */
    if (!choose_identity(all, flags, error))
        return false;
    struct execution **source = flags & EXECUTE_PARKED ? &all->parked : &all->standby;
    bool has_results = flags & EXECUTE_RESULTS;
    if (source == &all->standby && !all->standby && !prepare(all, &frame->terminal, error))
        return has_results && refuse(all, operation);
    struct execution *execution = *source;
    if (!execution)
        return has_results ? refuse(all, operation) : fail(error, "no interpreter is waiting");
    *source = NULL;
    execution->operation = operation;
    execution->reports_limits = flags & EXECUTE_LIMITS;
    if (execution->reports_limits)
        execution->refused_forks = io_read_counter(all->system->cgroup, "pids.events", "max ");
    execution->next = all->running;
    all->running = execution;

    if (!has_results)
        close_fd(&execution->streams[STREAM_RESULTS]);
    for (unsigned i = 0; i < STREAM_COUNT; i++)
        if (execution->streams[i] >= 0)
            link_attach_fd(all->link, operation, i, !stream_is_input(i),
                           take_fd(&execution->streams[i]));
    if (has_results)
        link_follow(all->link, operation, STREAM_RESULTS, mark, all);
    return true;
}

bool executions_park(struct executions *all, uint32_t operation, struct error *error)
{
    struct execution **place = find(all, operation), *execution = *place;
    if (!execution || all->parked)
        return fail(error, "the interpreter cannot be kept");
    *place = execution->next;
    all->parked = execution;
    witness_drain(all->witness);
    for (unsigned i = 0; i < STREAM_COUNT; i++) {
        execution->streams[i] = link_detach(all->link, operation, i);
        if (execution->streams[i] < 0)
            return fail(error, "the interpreter has closed one of its streams");
    }
    return true;
}

void executions_kill(struct executions *all, uint32_t operation)
{
    const struct execution *execution = *find(all, operation);
    if (execution)
        io_write_text(execution->cgroup, "cgroup.kill", "1");
}

void executions_signal(struct executions *all, uint32_t operation, int number)
{
    const struct execution *execution = *find(all, operation);
    if (!execution)
        return;
    /* A command with a terminal has left the group of the builtin that started it. */
    pid_t leader = terminal_leader(&execution->terminal);
    if (leader > 0 || execution->pid > 0)
        kill(leader > 0 ? -leader : -execution->pid, number);
}

void executions_resize(struct executions *all, uint32_t operation, const struct terminal_size *size)
{
    const struct execution *execution = *find(all, operation);
    if (execution)
        terminal_resize(&execution->terminal, size);
}

static void report(const struct executions *all, struct execution *execution)
{
    struct frame_exited exited = {0};
    if (WIFSIGNALED(execution->status))
        exited.signal = (uint8_t)WTERMSIG(execution->status);
    else
        exited.code = (uint8_t)WEXITSTATUS(execution->status);
    /* Limits explain a failure; a task that succeeds does not wait for them to be read. */
    if (execution->status != 0)
        exited.limits = take_limits(all, execution);
    else /* A builtin may have ended before its command's status has been read and marked. */
        send_limits(all, execution);
    witness_drain(all->witness);
    network_drain(all->network);
    link_reset(all->link, execution->operation, STREAM_STDIN);
    link_reset(all->link, execution->operation, STREAM_REQUEST);
    link_send(all->link, FRAME_EXITED, execution->operation, &exited, sizeof exited);
}

static void note_end(struct executions *all, pid_t pid, int status)
{
    for (struct execution *execution = all->running; execution; execution = execution->next) {
        if (execution->pid == pid) {
            execution->pid = 0;
            execution->status = status;
        }
    }
    struct execution **idle[] = {&all->standby, &all->parked};
    for (size_t i = 0; i < COUNT(idle); i++) {
        if (*idle[i] && (*idle[i])->pid == pid) {
            destroy(all, *idle[i]);
            *idle[i] = NULL;
        }
    }
}

void executions_reap(struct executions *all)
{
    int status;
    pid_t pid;
    while ((pid = waitpid(-1, &status, WNOHANG | __WALL)) > 0)
        note_end(all, pid, status);
    bool childless = pid < 0;

    /* Orphans are reparented to the agent, so an execution's last process always raises SIGCHLD. */
    for (struct execution **place = &all->running, *execution; (execution = *place);) {
        if (execution->pid == 0 &&
            (childless || !io_read_counter(execution->cgroup, "cgroup.events", "populated "))) {
            hang_up(all, execution);
            report(all, execution);
            *place = execution->next;
            destroy(all, execution);
            continue;
        }
        if (execution->pid == 0)
            io_write_text(execution->cgroup, "cgroup.kill", "1");
        place = &execution->next;
    }
}
