#include "broker/tools.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/timerfd.h>
#include <sys/wait.h>

#include "base/confine/spawn.h"
#include "base/file/io.h"
#include "base/text.h"
#include "broker/sandbox.h"

#define MAX_RUNNING 8
#define MAX_REFUSALS 1000 /* that are told, beyond --max-calls; the guest is then at fault */
#define READ_SIZE (64 * KIB)

enum ending_of_call {
    CALL_EXITED,
    CALL_UNKNOWN,
    CALL_TOO_MANY,
    CALL_BUSY,
    CALL_REQUEST_TOO_LARGE,
    CALL_REPLY_TOO_LARGE,
    CALL_TIMEOUT,
    CALL_FAILED,
    CALL_ABANDONED,
};

static const struct {
    const char *name, *text;
    uint8_t status;
} endings[] = {
    [CALL_EXITED] = {"exited"},
    [CALL_UNKNOWN] = {"unknown", "there is no such tool", 127},
    [CALL_TOO_MANY] = {"too_many", "the task has made all the calls that it may", 126},
    [CALL_BUSY] = {"busy", "too many calls are running at once", 126},
    [CALL_REQUEST_TOO_LARGE] = {"request_too_large", "the request is over 1 MiB", 126},
    [CALL_REPLY_TOO_LARGE] = {"reply_too_large", "the tool's reply is too large", 126},
    [CALL_TIMEOUT] = {"timeout", "the tool did not finish in time", 124},
    [CALL_FAILED] = {"failed", "the tool could not be started", 125},
    [CALL_ABANDONED] = {"abandoned", "the task has ended", 125},
};

struct call {
    struct call *next;
    struct tools *tools;
    uint32_t operation;
    json_t *name;
    size_t request_size;
    pid_t pid;
    struct watch output, process, timer;
    struct buffer reply; /* begins with a call_reply */
};

char **tools_environment(const char *id, const struct record_tags *tags)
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

static void send_reply(struct call *call, enum ending_of_call ending, uint8_t status)
{
    struct sandbox *sandbox = call->tools->sandbox;
    struct buffer *reply = &call->reply;
    struct error error;
    if (ending != CALL_EXITED) {
        reply->size = sizeof(struct call_reply);
        reply->size += (size_t)snprintf(buffer_reserve(reply, KIB), KIB, "mvbox-call: %s\n",
                                        endings[ending].text);
    }
    memcpy(buffer_data(reply), &(struct call_reply){status, ending != CALL_EXITED},
           sizeof(struct call_reply));
    autoclose int file = io_memory_file(buffer_data(reply), reply->size);
    if (file < 0)
        error_set(&error, ERROR_HOST, errno, "cannot pass a tool's reply on");
    if (file < 0 ||
        !sandbox_tell(sandbox, &(struct message){MESSAGE_REPLY, call->operation}, &file, 1, &error))
        sandbox_fail(sandbox, &error);
}

/* Whatever the tool has left running goes with it. */
static void finish(struct call *call, enum ending_of_call ending)
{
    struct tools *tools = call->tools;
    int status = 0;
    if (call->pid > 0) {
        kill(-call->pid, SIGKILL);
        waitpid(call->pid, &status, 0);
    }
    status = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
    bool exited = ending == CALL_EXITED;
    sandbox_raise(
        tools->sandbox, SOURCE_HOST, "tool.call",
        json_pack("{s:o, s:s, s:o?, s:I, s:I}", "name", call->name, "outcome", endings[ending].name,
                  "exit_code", exited ? json_integer(status) : NULL, "request_bytes",
                  (json_int_t)call->request_size, "reply_bytes",
                  (json_int_t)(exited ? call->reply.size - sizeof(struct call_reply) : 0)));
    if (ending != CALL_ABANDONED)
        send_reply(call, ending, exited ? (uint8_t)status : endings[ending].status);

    struct call **place = &tools->running;
    while (*place != call)
        place = &(*place)->next;
    *place = call->next;
    tools->running_count--;
    watch_close(&call->output);
    watch_close(&call->process);
    watch_close(&call->timer);
    buffer_free(&call->reply);
    free(call);
}

static bool reply_fits(const struct call *call)
{
    return call->reply.size - sizeof(struct call_reply) <=
           call->tools->sandbox->resources->grants->max_reply;
}

/* Reads what is there. */
static void read_reply(struct call *call)
{
    while (watch_is_open(&call->output) && reply_fits(call)) {
        ssize_t size = read(call->output.fd, buffer_reserve(&call->reply, READ_SIZE), READ_SIZE);
        if (size < 0 && errno == EAGAIN)
            return;
        if (size <= 0)
            watch_close(&call->output);
        else
            call->reply.size += (size_t)size;
    }
}

static void output_ready(void *owner, short events)
{
    (void)events;
    read_reply(owner);
    if (!reply_fits(owner))
        finish(owner, CALL_REPLY_TOO_LARGE);
}

static void process_ready(void *owner, short events)
{
    (void)events;
    read_reply(owner);
    finish(owner, reply_fits(owner) ? CALL_EXITED : CALL_REPLY_TOO_LARGE);
}

static void timer_ready(void *owner, short events)
{
    (void)events;
    finish(owner, CALL_TIMEOUT);
}

static bool watch_tool(struct call *call, int output, struct error *error)
{
    const struct resources *resources = call->tools->sandbox->resources;
    struct loop *loop = &resources->supervisor->loop;
    int64_t ms = (int64_t)resources->grants->call_timeout_ms;
    const struct itimerspec time = {.it_value = {ms / 1000, ms % 1000 * 1000000}};
    watch_open(&call->output, loop, output, POLLIN, output_ready, call);
    watch_open(&call->process, loop, pidfd_open(call->pid, 0), POLLIN, process_ready, call);
    watch_open(&call->timer, loop, timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC), POLLIN,
               timer_ready, call);
    return (call->process.fd >= 0 && timerfd_settime(call->timer.fd, 0, &time, NULL) == 0 &&
            io_set_nonblocking(output)) ||
           fail_errno(error, "cannot watch a tool");
}

static bool start(struct call *call, const char *program, const char *request, struct error *error)
{
    autoclose int input = io_memory_file(request, call->request_size);
    int ends[2];
    if (input < 0 || pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno(error, "cannot create a tool's streams");
    autoclose int ours = ends[0];
    autoclose int theirs = ends[1];
    const struct spawn spawn = {program,
                                (char *[]){(char *)program, NULL},
                                {input, theirs, STDERR_FILENO},
                                STDERR_FILENO + 1,
                                .cgroup = -1,
                                .variables = call->tools->sandbox->resources->tool_variables};
    struct child child;
    if (!spawn_start(&spawn, &child, error))
        return false;
    call->pid = child.pid;
    return watch_tool(call, take_fd(&ours), error);
}

static void begin(struct tools *tools, const struct message *message)
{
    const struct grants *grants = tools->sandbox->resources->grants;
    const char *bytes = buffer_data(&tools->arriving);
    size_t size = tools->arriving.size, name_size = 0;
    while (name_size < MIN(size, CALL_MAX_NAME) && bytes[name_size] != '\n')
        name_size++;
    bool named = name_size < size && bytes[name_size] == '\n';
    const char *program = json_string_value(json_object_getn(grants->tools, bytes, name_size));

    struct call *call = must(malloc(sizeof *call));
    *call = (struct call){tools->running, tools, message->operation, json_bytes(bytes, name_size),
                          named ? size - name_size - 1 : 0};
    buffer_append(&call->reply, &(struct call_reply){0}, sizeof(struct call_reply));
    tools->running = call;
    tools->running_count++;

    struct error error;
    if (tools->count > grants->max_calls) {
        finish(call, CALL_TOO_MANY);
    } else if (!named || !program) {
        finish(call, CALL_UNKNOWN);
    } else if (message->call.cut_short || call->request_size > CALL_MAX_REQUEST) {
        finish(call, CALL_REQUEST_TOO_LARGE);
    } else if (tools->running_count > MAX_RUNNING) {
        finish(call, CALL_BUSY);
    } else if (!start(call, program, bytes + name_size + 1, &error)) {
        say("%s", error.message);
        finish(call, CALL_FAILED);
    }
}

bool tools_hear(struct tools *tools, const struct packet *packet, struct error *error)
{
    if (packet->size > CALL_MAX_SIZE - tools->arriving.size)
        return fail_as(error, ERROR_GUEST, "the worker passed on a call that is too large");
    buffer_append(&tools->arriving, packet->data, packet->size);
    if (!packet->message.call.last)
        return true;
    if (++tools->count > tools->sandbox->resources->grants->max_calls + MAX_REFUSALS)
        return fail_as(error, ERROR_GUEST, "the guest kept calling tools beyond --max-calls");
    begin(tools, &packet->message);
    buffer_free(&tools->arriving);
    return true;
}

void tools_close(struct tools *tools)
{
    for (struct call *call = tools->running, *next; call; call = next) {
        next = call->next;
        finish(call, CALL_ABANDONED);
    }
    buffer_free(&tools->arriving);
}
