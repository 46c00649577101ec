#include "broker/helper/programs.h"

#include <signal.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/confine/spawn.h"

struct host_program {
    struct host_program *next;
    struct programs *programs;
    pid_t pid;
    bool is_tool, timed_out;
    int64_t deadline;
    struct watch process, socket;
};

/* The whole environment of a tool, in one allocation. mvbox's own may hold secrets. */
static char **tool_environment(const char *id, const struct record_tags *tags)
{
    autofree char *labels = tags->labels ? must(json_dumps(tags->labels, JSON_COMPACT)) : NULL;
    autofree char *metadata =
        tags->metadata ? must(json_dumps(tags->metadata, JSON_COMPACT)) : NULL;
    const char *const pairs[][2] = {
        {"PATH", getenv("PATH")},
        {"HOME", getenv("HOME")},
        {"LANG", getenv("LANG")},
        {"MVBOX_TASK_ID", id},
        {"MVBOX_TENANT", tags->tenant},
        {"MVBOX_SESSION", tags->session ? tags->session : ""},
        {"MVBOX_LABELS", labels ? labels : "{}"},
        {"MVBOX_METADATA", metadata ? metadata : "{}"},
    };
    size_t table = (COUNT(pairs) + 1) * sizeof(char *), size = table, count = 0;
    for (size_t i = 0; i < COUNT(pairs); i++)
        size += pairs[i][1] ? strlen(pairs[i][0]) + strlen(pairs[i][1]) + sizeof "=" : 0;
    char **variables = must(calloc(1, size)), *text = (char *)variables + table;
    for (size_t i = 0; i < COUNT(pairs); i++) {
        if (!pairs[i][1])
            continue;
        variables[count++] = text;
        text = stpcpy(stpcpy(stpcpy(text, pairs[i][0]), "="), pairs[i][1]) + 1;
    }
    return variables;
}

/* Whatever a tool has left running goes with it. */
static void process_ready(void *owner, short events)
{
    struct host_program *program = owner, **place = &program->programs->running;
    struct program_ending ending = {.timed_out = program->timed_out};
    (void)events;
    if (program->is_tool)
        kill(-program->pid, SIGKILL);
    waitpid(program->pid, &ending.status, 0);
    send(program->socket.fd, &ending, sizeof ending, MSG_DONTWAIT | MSG_NOSIGNAL);
    while (*place != program)
        place = &(*place)->next;
    *place = program->next;
    program->programs->tools_running -= program->is_tool;
    watch_close(&program->process);
    watch_close(&program->socket);
    free(program);
}

/* The broker has no more use for this tool, and may start another in its place. */
static void socket_ready(void *owner, short events)
{
    struct host_program *program = owner;
    (void)events;
    kill(-program->pid, SIGKILL);
    program->socket.events = 0;
}

static struct host_program *watch_child(struct programs *programs, pid_t pid, uint64_t time_ms,
                                        int *socket, struct error *error)
{
    int process = pidfd_open(pid, 0);
    if (process < 0) {
        error_set(error, ERROR_HOST, errno, "cannot watch a program of the host");
        kill(-pid, SIGKILL);
        waitpid(pid, NULL, 0);
        return NULL;
    }
    struct host_program *program = must(malloc(sizeof *program));
    *program = (struct host_program){programs->running, programs, pid,
                                     .deadline = now_ms() + (int64_t)time_ms};
    programs->running = program;
    watch_open(&program->process, programs->loop, process, POLLIN, process_ready, program);
    watch_open(&program->socket, programs->loop, take_fd(socket), POLLIN, socket_ready, program);
    return program;
}

static bool start(struct programs *programs, const struct spawn *spawn, bool is_tool, int *socket,
                  struct error *error)
{
    struct child child;
    uint64_t time_ms = is_tool ? programs->sandbox->config->grants.call_timeout_ms : ALERT_TIME_MS;
    struct host_program *program = spawn_start(spawn, &child, error)
                                       ? watch_child(programs, child.pid, time_ms, socket, error)
                                       : NULL;
    if (!program)
        return false;
    program->is_tool = is_tool;
    program->socket.events = is_tool ? POLLIN : 0; /* an alert outlives its broker */
    programs->tools_running += is_tool;
    return true;
}

bool programs_watch_search(struct programs *programs, pid_t pid, int *socket, struct error *error)
{
    return watch_child(programs, pid, ORIGIN_TIME_MS, socket, error);
}

bool programs_run_tool(struct programs *programs, const char *name, int input, int output,
                       int *socket, struct error *error)
{
    const struct sandbox_config *config = programs->sandbox->config;
    char *path = (char *)json_string_value(json_object_get(config->grants.tools, name));
    /* The broker keeps the same limits. Tools that it has given up on may still be ending. */
    if (!path || programs->tools_started++ >= config->grants.max_calls ||
        programs->tools_running >= 2 * (uint64_t)TOOLS_MAX_RUNNING)
        return fail(error, "the helper refused to start a tool");
    autofree char **variables = tool_environment(programs->sandbox->id, &config->record.tags);
    const struct spawn spawn = {
        path,         (char *[]){path, NULL}, {input, output, STDERR_FILENO}, STDERR_FILENO + 1,
        .cgroup = -1, .variables = variables};
    return start(programs, &spawn, true, socket, error);
}

/* An alert is the operator's own affair, so it gets the operator's environment. Its standard output
 * would be taken for the task's. */
bool programs_run_alert(struct programs *programs, int input, int *socket, struct error *error)
{
    char *name = (char *)programs->sandbox->config->record.alert, path[PATH_MAX];
    if (!name || !spawn_find(name, path))
        return fail(error, "%s", strerror(ENOENT));
    const struct spawn spawn = {
        path,         (char *[]){name, NULL}, {input, -1, STDERR_FILENO}, STDERR_FILENO + 1,
        .cgroup = -1, .variables = environ};
    return start(programs, &spawn, false, socket, error);
}

int64_t programs_enforce_deadlines(struct programs *programs)
{
    int64_t next = NEVER;
    for (struct host_program *program = programs->running; program; program = program->next) {
        if (now_ms() >= program->deadline) {
            kill(-program->pid, SIGKILL);
            program->timed_out = true;
            program->deadline = NEVER;
        }
        next = MIN(next, program->deadline);
    }
    return next;
}
