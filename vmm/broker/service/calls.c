#include "broker/service/calls.h"

#include "broker/jobs/cell.h"
#include "broker/service/exec.h"
#include "broker/service/requests.h"

#define EACH_LISTENER(call, job)                                                                   \
    for (struct call * (call) = ((struct calls *)(job)->options.owner)->list; (call);              \
         (call) = (call)->next)                                                                    \
        if ((call)->job == (job))

void call_answer(struct call *call, json_t *fields)
{
    json_object_update_missing_new(must(fields), json_pack("{s:s}", "type", "end"));
    rpc_send(&call->stream, fields, NULL, 0);
    call->answered = true;
    call->job = NULL;
}

void call_refuse(struct call *call, enum problem problem, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    call_answer(call, refusal_describe(problem, format, arguments));
    va_end(arguments);
}

/* Takes over `head`. */
static void broadcast(const struct job *job, json_t *head, const char *data, size_t size)
{
    EACH_LISTENER(call, job)
    rpc_send(&call->stream, json_incref(head), data, size);
    json_decref(head);
}

static bool has_slow_listener(const struct job *job)
{
    bool slow = false;
    EACH_LISTENER(call, job)
    slow |= call->stream.out.size > RPC_FULL;
    return slow;
}

/* A slow client must not hold up a job that is to stop, so it loses that job's output. */
static bool is_behind(const struct job *job, unsigned stream)
{
    (void)stream;
    return !job->stopped && has_slow_listener(job);
}

static void on_output(struct job *job, unsigned stream, const char *data, size_t size)
{
    const char *type = stream == STREAM_STDOUT ? "stdout" : "stderr";
    /* A gap in a terminal's output could join the parts of two sequences into a third. */
    if (!job->stopped || (!has_slow_listener(job) && !job_has_terminal(job)))
        broadcast(job, json_pack("{s:s}", "type", job_has_terminal(job) ? "pty" : type), data,
                  size);
}

static void on_start(struct job *job)
{
    broadcast(job, request_describe_start(job), NULL, 0);
}

static void on_result(struct job *job, struct cell_result *result)
{
    json_t *head =
        must(json_pack("{s:s, s:b}", "type", "result", "is_main_result", result->is_main));
    json_object_update_new(head, cell_result_describe(result));
    broadcast(job, head, NULL, 0);
}

static void on_exception(struct job *job, json_t *exception)
{
    json_t *head = must(json_pack("{s:s}", "type", "exception"));
    json_object_update(head, exception);
    broadcast(job, head, NULL, 0);
}

static void on_changes(struct job *job, json_t *changes)
{
    broadcast(job, json_pack("{s:s, s:O}", "type", "changes", "changes", changes), NULL, 0);
}

/* Without an answer, the calls wait to be told why the sandbox has ended. */
static void on_end(struct job *job, json_t *answer)
{
    EACH_LISTENER(call, job)
    {
        call->job = NULL;
        if (answer)
            call_answer(call, json_incref(answer));
    }
}

static size_t count_unsent(const void *owner)
{
    size_t bytes = execs_count_held(owner);
    for (const struct call *call = ((const struct calls *)owner)->list; call; call = call->next)
        bytes += call->stream.out.size;
    return bytes;
}

bool calls_are_backlogged(const struct calls *calls)
{
    return jobs_are_full(&calls->sandbox->jobs, count_unsent(calls));
}

struct job_options call_job_options(struct calls *calls, json_t *request)
{
    static const struct job_listener listener = {on_start, on_output, on_result,    on_exception,
                                                 on_end,   is_behind, count_unsent, on_changes};
    const struct sandbox_config *config = calls->sandbox->config;
    uint64_t asked = MIN(field_count(request, "timeout_ms"), INT64_MAX / 2);
    return (struct job_options){&listener, calls, request,
                                MIN(config->timeout_ms, asked ? asked : UNLIMITED),
                                config->max_output};
}

void calls_add(void *owner, const int *fds, size_t count)
{
    struct calls *calls = owner;
    struct call **place = &calls->list;
    while (*place)
        place = &(*place)->next;
    struct call *call = *place = must(malloc(sizeof *call));
    *call = (struct call){.calls = calls, .accept_at = NEVER};
    for (size_t i = 0; i < COUNT(call->fds); i++)
        call->fds[i] = i + 1 < count ? fds[i + 1] : -1;
    calls->count++;
    rpc_open(&call->stream, &calls->sandbox->supervisor->loop, fds[0]);
    call->stream.watch.ready(&call->stream, POLLIN); /* the request is there already */
}

static void close_descriptors(struct call *call)
{
    for (size_t i = 0; i < COUNT(call->fds); i++)
        close_fd(&call->fds[i]);
}

static bool takes_further_messages(const struct call *call)
{
    return call->owns_job && call->job && call->job->kind->on_message;
}

/* The client is made to wait while the guest has not read what it was sent. */
static void pass_further_messages(struct call *call)
{
    struct rpc_message message;
    while (takes_further_messages(call) && call->job->process->input.queue.size < RPC_FULL &&
           rpc_next(&call->stream, &message))
        call->job->kind->on_message(call->job, message.head, message.data, message.size);
}

void calls_take_requests(struct calls *calls)
{
    struct rpc_message request;
    for (struct call *call = calls->list; call; call = call->next) {
        pass_further_messages(call);
        if (call->asked || calls->save.call || !rpc_next(&call->stream, &request))
            continue;
        call->asked = true;
        request_perform(call, &request);
        rpc_forget(&call->stream);
        if (takes_further_messages(call))
            pass_further_messages(call);
        else if (!call->exec) /* whose cancellation may have come already */
            buffer_free(&call->stream.in);
        close_descriptors(call);
    }
}

static void close_call(struct call *call)
{
    struct job *job = call->owns_job ? call->job : NULL;
    if (call->exec)
        call->exec->call = NULL;
    if (call->calls->save.call == call)
        call->calls->save.call = NULL;
    close_descriptors(call);
    call->calls->count--;
    rpc_close(&call->stream);
    free(call);
    if (job)
        job_stop(job, STATUS_CANCELLED);
}

int64_t calls_flush(struct calls *calls)
{
    int64_t next = NEVER;
    for (struct call **place = &calls->list, *call; (call = *place);) {
        if (!call->answered && now_ms() >= call->accept_at) {
            rpc_send(&call->stream, json_pack("{s:s}", "type", "accepted"), NULL, 0);
            call->accept_at = NEVER;
        }
        rpc_flush(&call->stream);
        if (call->stream.hung_up || (call->answered && call->stream.out.size == 0)) {
            *place = call->next;
            /* A job that is stopped has a new deadline, or has made room for another. */
            next = call->job || call->exec ? 0 : next;
            close_call(call);
        } else {
            next = call->answered ? next : MIN(next, call->accept_at);
            place = &call->next;
        }
    }
    return next;
}
