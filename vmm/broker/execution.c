#include "broker/execution.h"

#include <fcntl.h>

#include "base/file/io.h"

/* How long a guest gets to do what takes it a moment. */
#define GRACE_MS 5000
/* More than can be on its way when a program ends: its pipe, the link's window, our pipe. */
#define REMAINDER (4 * MIB)

static bool hear(void *owner, const struct packet *packet)
{
    struct execution *execution = owner;
    const struct message *message = &packet->message;
    if (message->type != MESSAGE_EXITED)
        return execution->is_cell && results_hear(&execution->results, packet);
    if (execution->exited || message->exited.signal >= NSIG || message->exited.limits > LIMITS_ALL)
        return false;
    execution->exit = message->exited;
    execution->exited = true;
    return true;
}

static int duplicate(int fd)
{
    return fd < 0 ? -1 : fcntl(fd, F_DUPFD_CLOEXEC, 0);
}

static void see_output(void *owner, const char *data, size_t size)
{
    struct outlet *outlet = owner;
    tap_show(outlet->callers, data, size);
    leak_scan_search(&outlet->sandbox->leak_scan, &outlet->match_state, outlet->name, data, size);
}

static bool open_streams(struct execution *execution, const struct execution_plan *plan,
                         int theirs[STREAM_REQUEST + 1], struct error *error)
{
    struct loop *loop = &execution->sandbox->resources->supervisor->loop;
    for (unsigned i = STREAM_STDIN; i <= STREAM_STDERR; i++) {
        int callers = i == STREAM_STDIN ? plan->input : plan->outputs[i - 1], ends[2];
        autoclose int copy = duplicate(callers);
        if ((callers >= 0 && copy < 0) || pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
            return fail_errno(error, "cannot create the task's streams");
        theirs[i] = ends[i != STREAM_STDIN];
        if (i == STREAM_STDIN && callers < 0) {
            execution->held[0] = ends[1];
        } else if (i == STREAM_STDIN) {
            relay_open(&execution->input, loop, take_fd(&copy), ends[1]);
            execution->input.tap = plan->taps;
        } else {
            struct relay *relay = &execution->outputs[i - 1];
            relay_open(relay, loop, ends[0], take_fd(&copy));
            relay->allowance = &execution->allowance;
            struct outlet *outlet = &execution->outlets[i - 1];
            *outlet = (struct outlet){{see_output, outlet},
                                      plan->taps ? &plan->taps[i] : NULL,
                                      execution->sandbox,
                                      i == STREAM_STDOUT ? "its output" : "its error output",
                                      callers >= 0};
            relay->tap = &outlet->tap;
            relay->copy = plan->copy_limit ? &execution->copies[i - 1] : NULL;
            relay->copy_limit = plan->copy_limit;
        }
    }
    return true;
}

/* A request of any size fits in a file; only a pipe can stay open. */
static bool open_request(struct execution *execution, const struct execution_plan *plan, int *fd,
                         struct error *error)
{
    const struct buffer *request = plan->request;
    int ends[2];
    if (!plan->more_requests) {
        *fd = io_memory_file(buffer_data(request), request->size);
        if (*fd >= 0)
            return true;
    } else if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) == 0) {
        *fd = ends[0];
        execution->held[1] = ends[1];
        if (io_write_all(ends[1], buffer_data(request), request->size))
            return true;
    }
    return fail_errno(error, "cannot pass the command on");
}

bool execution_start(struct execution *execution, struct sandbox *sandbox,
                     const struct execution_plan *plan, struct error *error)
{
    *execution = (struct execution){
        .sandbox = sandbox,
        .operation = {.hear = hear, .owner = execution},
        .is_cell = plan->flags & EXECUTE_CELL,
        .held = {-1, -1},
        .allowance.left = plan->max_output,
        .results.keep_html = plan->keep_html,
    };
    int theirs[] = {-1, -1, -1, -1};
    const struct message message = {MESSAGE_EXECUTE, .execute.flags = plan->flags};
    bool started =
        open_streams(execution, plan, theirs, error) &&
        open_request(execution, plan, &theirs[STREAM_REQUEST], error) &&
        operation_begin(sandbox, &execution->operation, message, theirs, COUNT(theirs), error);
    for (size_t i = 0; i < COUNT(theirs); i++)
        close_fd(&theirs[i]);
    return started;
}

static bool run(struct execution *execution, int64_t deadline, struct error *error)
{
    struct sandbox *sandbox = execution->sandbox;
    while (!execution->exited && !execution->allowance.exceeded && now_ms() < deadline)
        if (!sandbox_step(sandbox, deadline, error))
            return false;
    if (execution->exited)
        return true;
    execution->ending = execution->allowance.exceeded ? ENDING_OUTPUT_LIMIT : ENDING_TIMEOUT;
    return operation_tell(sandbox, &execution->operation, MESSAGE_KILL, error) &&
           sandbox_await(sandbox, &execution->exited, now_ms() + GRACE_MS, "end the task", error);
}

static bool is_reading(const struct execution *execution)
{
    return relay_is_reading(&execution->outputs[0]) || relay_is_reading(&execution->outputs[1]);
}

static bool drain(struct execution *execution, struct error *error)
{
    int64_t deadline = sandbox_deadline(execution->sandbox);
    if (execution->ending != ENDING_OWN)
        deadline = MIN(deadline, now_ms() + GRACE_MS);
    while (is_reading(execution) || (execution->is_cell && !execution->results.ended)) {
        if (now_ms() >= deadline)
            return fail_as(error, ERROR_GUEST, "the guest did not end the task's output in time");
        if (!sandbox_step(execution->sandbox, deadline, error))
            return false;
    }
    return true;
}

/* The worker closes the pipes of a sandbox that has failed, once it has emptied its own
 * buffers into them. */
static void salvage(struct execution *execution)
{
    struct sandbox *sandbox = execution->sandbox;
    struct error ignored;
    int64_t deadline = now_ms() + (sandbox->failed || sandbox->vm.failed ? GRACE_MS / 5 : 0);
    while (is_reading(execution) && now_ms() < deadline &&
           supervisor_step(sandbox->resources->supervisor, deadline, &ignored))
        continue;
}

bool execution_wait(struct execution *execution, int64_t deadline, struct error *error)
{
    bool healthy = run(execution, deadline, error);
    relay_close(&execution->input);
    for (size_t i = 0; i < COUNT(execution->outputs); i++)
        relay_hold(&execution->outputs[i], REMAINDER);
    healthy = healthy && drain(execution, error);
    if (!healthy && !execution->allowance.withheld)
        salvage(execution);
    for (size_t i = 0; i < COUNT(execution->outputs); i++)
        relay_stop_reading(&execution->outputs[i]);
    /* A program may end before we have counted its last bytes. */
    if (execution->allowance.exceeded && execution->ending == ENDING_OWN)
        execution->ending = ENDING_OUTPUT_LIMIT;
    return healthy;
}

bool execution_flush(struct execution *execution, struct supervisor *supervisor, bool patient,
                     struct error *error)
{
    const struct relay *out = &execution->outputs[0], *err = &execution->outputs[1];
    while (relay_is_writing(out) || relay_is_writing(err)) {
        int64_t deadline = patient ? NEVER : now_ms() + GRACE_MS;
        if (!supervisor_step(supervisor, deadline, error))
            return false;
        if (now_ms() >= deadline)
            break;
    }
    errno = out->failure ? out->failure : err->failure;
    return !errno || fail_errno_as(error, ERROR_OUTPUT, "cannot write the task's %s",
                                   out->failure ? "standard output" : "standard error");
}

void execution_withhold(struct execution *execution)
{
    for (size_t i = 0; i < COUNT(execution->outputs); i++) {
        relay_withhold(&execution->outputs[i]);
        if (!execution->outlets[i].shown)
            buffer_free(&execution->copies[i]);
    }
    results_free(&execution->results);
}

bool execution_is_truncated(const struct execution *execution)
{
    bool truncated = execution->allowance.exceeded || execution->allowance.withheld ||
                     execution->results.cut_short;
    for (size_t i = 0; i < COUNT(execution->outputs); i++)
        truncated |= execution->outputs[i].copy_cut || relay_is_writing(&execution->outputs[i]);
    return truncated;
}

void execution_close(struct execution *execution)
{
    if (!execution->sandbox)
        return;
    operation_end(execution->sandbox, &execution->operation);
    relay_close(&execution->input);
    for (size_t i = 0; i < COUNT(execution->outputs); i++) {
        relay_close(&execution->outputs[i]);
        buffer_free(&execution->copies[i]);
        close_fd(&execution->held[i]);
    }
    results_free(&execution->results);
    execution->sandbox = NULL;
}
