#include "broker/tools.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>

#include "base/file/io.h"
#include "base/text.h"
#include "broker/sandbox.h"

#define MAX_REFUSALS 1000 /* that are answered, beyond --max-calls; the guest is then at fault */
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

struct tool_call {
    struct tool_call *next;
    struct sandbox *sandbox;
    uint32_t operation;
    json_t *name;
    size_t request_size;
    struct watch output, ending;
    struct buffer reply; /* begins with a call_reply */
    uint64_t number;     /* which a fork counts on from its parent's */
};

static void send_reply(struct tool_call *call, enum ending_of_call ending, uint8_t status)
{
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
    if (file < 0 || !guest_send(call->sandbox, &(struct message){MESSAGE_REPLY, call->operation},
                                &file, 1, &error))
        sandbox_fail(call->sandbox, &error);
}

/* `status` is that of a tool that has exited. Closing the call kills one that still runs. */
static void finish(struct tool_call *call, enum ending_of_call ending, int status)
{
    struct tools *tools = &call->sandbox->tools;
    bool exited = ending == CALL_EXITED;
    size_t reply_size = exited ? call->reply.size - sizeof(struct call_reply) : 0;
    events_raise(&call->sandbox->events, SOURCE_HOST, "tool.call",
                 json_pack("{s:I, s:o, s:s, s:o?, s:I, s:I}", "call", json_count(call->number),
                           "name", call->name, "outcome", endings[ending].name, "exit_code",
                           exited ? json_integer(status) : NULL, "request_bytes",
                           (json_int_t)call->request_size, "reply_bytes", (json_int_t)reply_size));
    held_inputs_add(&call->sandbox->recording.input_audit.held,
                    (struct origin_item){ORIGIN_REPLY, call->number, reply_size},
                    buffer_data(&call->reply) + sizeof(struct call_reply));
    if (ending != CALL_ABANDONED)
        send_reply(call, ending, exited ? (uint8_t)status : endings[ending].status);

    struct tool_call **place = &tools->running;
    while (*place != call)
        place = &(*place)->next;
    *place = call->next;
    tools->running_count--;
    watch_close(&call->output);
    watch_close(&call->ending);
    buffer_free(&call->reply);
    free(call);
}

/* Reads what is there. False once the reply is too large. */
static bool read_reply(struct tool_call *call)
{
    while (call->reply.size - sizeof(struct call_reply) <=
           call->sandbox->config->grants.max_reply) {
        if (!watch_is_open(&call->output))
            return true;
        ssize_t size = read(call->output.fd, buffer_reserve(&call->reply, READ_SIZE), READ_SIZE);
        if (size < 0 && errno == EAGAIN)
            return true;
        if (size <= 0)
            watch_close(&call->output);
        else
            call->reply.size += (size_t)size;
    }
    return false;
}

static void output_ready(void *owner, short events)
{
    (void)events;
    if (!read_reply(owner))
        finish(owner, CALL_REPLY_TOO_LARGE, 0);
}

static void ending_ready(void *owner, short events)
{
    struct tool_call *call = owner;
    struct program_ending ending;
    (void)events;
    if (!io_read_all(call->ending.fd, &ending, sizeof ending))
        finish(call, CALL_FAILED, 0);
    else if (ending.timed_out)
        finish(call, CALL_TIMEOUT, 0);
    else
        finish(call, read_reply(call) ? CALL_EXITED : CALL_REPLY_TOO_LARGE,
               WIFSIGNALED(ending.status) ? 128 + WTERMSIG(ending.status)
                                          : WEXITSTATUS(ending.status));
}

static bool start(struct tool_call *call, const char *name, struct error *error)
{
    struct sandbox *sandbox = call->sandbox;
    struct loop *loop = &sandbox->supervisor->loop;
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno(error, "cannot create a tool's streams");
    autoclose int theirs = ends[1];
    watch_open(&call->output, loop, ends[0], POLLIN, output_ready, call);
    io_set_nonblocking(ends[0]);
    int ending =
        helper_run(sandbox, HELPER_RUN_TOOL, name, &sandbox->tools.arriving, theirs, error);
    if (ending >= 0)
        watch_open(&call->ending, loop, ending, POLLIN, ending_ready, call);
    return ending >= 0;
}

static void begin(struct sandbox *sandbox, const struct message *message, const char *name)
{
    const struct grants *grants = &sandbox->config->grants;
    struct tools *tools = &sandbox->tools;
    struct tool_call *call = must(malloc(sizeof *call));
    *call = (struct tool_call){tools->running,       sandbox,
                               message->operation,   json_bytes(name, strnlen(name, CALL_MAX_NAME)),
                               tools->arriving.size, .number = tools->count};
    buffer_append(&call->reply, &(struct call_reply){0}, sizeof(struct call_reply));
    tools->running = call;
    tools->running_count++;

    struct error error;
    if (tools->count > grants->max_calls) {
        finish(call, CALL_TOO_MANY, 0);
    } else if (!message->call.named || narrowing_is_in_setup(sandbox) ||
               !json_object_get(grants->tools, name)) {
        finish(call, CALL_UNKNOWN, 0);
    } else if (message->call.cut_short || call->request_size > CALL_MAX_REQUEST) {
        finish(call, CALL_REQUEST_TOO_LARGE, 0);
    } else if (tools->running_count > TOOLS_MAX_RUNNING) {
        finish(call, CALL_BUSY, 0);
    } else if (!start(call, name, &error)) {
        log_line("%s", error.message);
        finish(call, CALL_FAILED, 0);
    }
}

bool tools_on_message(struct sandbox *sandbox, const struct packet *packet, struct error *error)
{
    struct tools *tools = &sandbox->tools;
    size_t start = MIN(strlen(packet->data) + 1, packet->size);
    if (packet->size - start > CALL_MAX_SIZE - tools->arriving.size)
        return fail_as(error, ERROR_GUEST, "the worker passed on a call that is too large");
    buffer_append(&tools->arriving, packet->data + start, packet->size - start);
    if (!packet->message.call.last)
        return true;
    if (++tools->count > sandbox->config->grants.max_calls + MAX_REFUSALS)
        return fail_as(error, ERROR_GUEST, "the guest kept calling tools beyond --max-calls");
    begin(sandbox, &packet->message, packet->data);
    buffer_free(&tools->arriving);
    return true;
}

void tools_close(struct tools *tools)
{
    for (struct tool_call *call = tools->running, *next; call; call = next) {
        next = call->next;
        finish(call, CALL_ABANDONED, 0);
    }
    buffer_free(&tools->arriving);
}
