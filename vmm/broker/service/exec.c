#include "broker/service/exec.h"

#include <signal.h>

#include "broker/jobs/cell.h"
#include "broker/jobs/command.h"
#include "broker/result/explain.h"
#include "broker/result/result_json.h"
#include "broker/service/copy.h"

/* Of each stream. As JSON it can take many times as much, in a broker whose memory is capped. */
#define MAX_COPY (16 * MIB)
#define PATIENCE_MS 5000

struct exec *exec_open(struct call *call, json_t *request, struct foreground_streams streams,
                       uint64_t copy_limit)
{
    struct calls *calls = call->calls;
    struct exec **place = &calls->execs;
    while (*place)
        place = &(*place)->next;
    struct exec *exec = call->exec = *place = must(malloc(sizeof *exec));
    *exec = (struct exec){NULL,
                          calls->sandbox,
                          call,
                          .wants_result = json_is_true(json_object_get(request, "result")),
                          .for_person = json_is_true(json_object_get(request, "person")),
                          .began_us = now_us(),
                          .give_up_at = NEVER};
    for (size_t i = 0; i < COUNT(exec->fds); i++)
        exec->fds[i] = take_fd(&call->fds[i]);
    foreground_open(&exec->foreground, calls->sandbox, streams, &exec->capture, copy_limit);
    exec->foreground.options.request = request;
    exec->foreground.options.one_shot = false;
    return exec;
}

/* The commands of a sandbox of "mvbox start" belong to its calls only after a save. */
static struct job *find_unattended(const struct calls *calls, uint64_t pid)
{
    struct job *job = calls->sandbox->jobs.list;
    while (job &&
           !(command_is_running(job) && (uint64_t)job->pid == pid && job->options.owner == calls))
        job = job->next;
    return job;
}

/* A program redraws its terminal only when the size changes. */
static void attach(struct exec *exec, struct job *job, struct terminal_size size)
{
    struct job_options *options = &exec->foreground.options;
    options->timeout_ms = job->options.timeout_ms;
    job->options.listener = options->listener;
    job->options.owner = options->owner;
    if (size.rows) {
        process_resize(job->process, (struct terminal_size){size.rows, size.columns + 1});
        process_resize(job->process, size);
    }
}

void exec_start(struct call *call, json_t *request, const char *code, size_t size)
{
    struct sandbox *sandbox = call->calls->sandbox;
    const struct sandbox_config *config = sandbox->config;
    uint64_t timeout_ms = field_count(request, "timeout_ms") ?: config->timeout_ms;
    if (command_terminal(request).rows && !field_count(request, "timeout_ms") &&
        !config->timeout_is_ceiling)
        timeout_ms = TERMINAL_TIMEOUT_MS;
    if (timeout_ms > config->timeout_ms && config->timeout_is_ceiling) {
        call_refuse(call, PROBLEM_INVALID,
                    "the sandbox was started with a --timeout of %g s: ask for no more",
                    (double)config->timeout_ms / 1000);
        return;
    }
    struct job *attached = find_unattended(call->calls, field_count(request, "attach"));
    if (field_count(request, "attach") &&
        (!attached || job_has_terminal(attached) != (command_terminal(request).rows > 0))) {
        call_refuse(call, PROBLEM_NOT_FOUND,
                    attached ? "give -t if the command has a terminal, and only then"
                             : "no command with that pid waits to be taken up");
        return;
    }
    const struct foreground_streams streams = {call->fds[0], {call->fds[1], call->fds[2]}};
    struct exec *exec = exec_open(call, request, streams, streams.outputs[0] < 0 ? MAX_COPY : 0);
    struct job_options *options = &exec->foreground.options;
    options->timeout_ms = timeout_ms;
    options->max_output = config->max_output;
    exec->capture.clip = exec->wants_result ? MIN(config->clip, MAX_COPY) : 0;
    exec->capture.is_cell = !attached && !json_object_get(request, "words");
    /* Measuring runs the loop, after which the call's message is gone. */
    json_auto_t *kept = json_incref(request);
    autobuffer struct buffer cell = {0};
    buffer_append(&cell, code, size);
    exec->is_measured = exec->wants_result && sandbox_measure(sandbox, &exec->before);
    if (attached)
        attach(exec, attached, command_terminal(kept));
    else if (exec->capture.is_cell)
        cell_queue(sandbox, context_find(sandbox, ""), options, buffer_data(&cell), size);
    else
        command_start(command_open(sandbox, options));
}

size_t execs_count_held(const struct calls *calls)
{
    size_t bytes = 0;
    for (const struct exec *exec = calls->execs; exec; exec = exec->next)
        for (size_t i = 0; i < COUNT(exec->capture.copies); i++)
            bytes += exec->capture.copies[i].size + exec->foreground.outputs[i].queue.size;
    return bytes;
}

json_t *exec_describe(const struct job_outcome *outcome, bool with_result, bool for_person)
{
    return must(json_pack("{s:s, s:i, s:o, s:o*}", "type", "end", "exit_status",
                          outcome_exit_status(outcome), "lines",
                          explain_outcome(outcome, for_person), "result",
                          with_result ? result_describe_outcome(outcome) : NULL));
}

/* What the whole VM has used while the job ran. Its peak of memory cannot be told apart. */
static void measure(struct exec *exec)
{
    struct monitor_usage *usage = &exec->ending.usage;
    if (!exec->is_measured || !sandbox_measure(exec->sandbox, usage))
        return;
    usage->cpu_us -= exec->before.cpu_us;
    usage->exits -= exec->before.exits;
    usage->faults -= exec->before.faults;
}

/* Takes the ending of a job that has had its answer. */
static void conclude(struct exec *exec)
{
    const struct foreground *foreground = &exec->foreground;
    struct ending *ending = &exec->ending;
    struct error error;
    ending->status = foreground->status;
    if (ending->cancelled_by)
        error_set(&error, ERROR_CANCELLED, 0, "cancelled");
    else if (foreground->was_refused && !exec->is_copy)
        error_set(&error,
                  field_count(foreground->answer, "problem") == PROBLEM_BUSY ? ERROR_BUSY
                                                                             : ERROR_USAGE,
                  0, "%s", foreground->refusal.message);
    else if (exec->is_copy ? copy_check(exec, &error) : foreground_check(foreground, &error))
        return;
    ending->status = ending->cancelled_by ? STATUS_CANCELLED : STATUS_ERROR;
    ending->has_error = true;
    ending->error = error;
}

static void answer(struct exec *exec)
{
    const struct job_outcome outcome = {
        exec->sandbox,  &exec->ending,           &exec->capture,
        &exec->outputs, exec->foreground.answer, exec->foreground.options.timeout_ms};
    struct call *call = exec->call;
    autobuffer struct buffer data = {0};
    exec->ending.total_us = exec->ending.run_us = now_us() - exec->began_us;
    if (exec->download && exec->sandbox->withheld) {
        outputs_pack(&exec->outputs, &data);
        outputs_forget(&exec->outputs);
        exec->outputs = (struct outputs){0};
    } else if (exec->is_copy) {
        buffer_free(&exec->capture.copies[0]);
        buffer_free(&exec->capture.copies[1]);
        exec->capture.truncated = false;
    } else if (!exec->wants_result && !foreground_is_stuck(&exec->foreground, STREAM_STDOUT)) {
        capture_format_values(&exec->capture, &data);
    }
    json_t *fields = exec_describe(&outcome, exec->wants_result, exec->for_person);
    size_t refused = 0;
    for (size_t i = 0; i < exec->outputs.count; i++)
        refused += exec->outputs.files[i].refused;
    json_put(fields, "refused", json_integer((json_int_t)refused));
    if (exec->capture.is_cell && *field_text(outcome.answer, "detail"))
        json_push(json_object_get(fields, "lines"),
                  json_sprintf("the cell %s", field_text(outcome.answer, "detail")));
    rpc_send(&call->stream, fields, buffer_data(&data), data.size);
    call->answered = true;
    call->exec = NULL;
}

/* Answers its client, if that is still there, and frees it. */
static void close_exec(struct exec **place)
{
    struct exec *exec = *place;
    if (exec->call)
        answer(exec);
    *place = exec->next;
    foreground_close(&exec->foreground);
    for (size_t i = 0; i < COUNT(exec->fds); i++)
        close_fd(&exec->fds[i]);
    download_free(exec->download);
    outputs_forget(&exec->outputs);
    capture_free(&exec->capture);
    free(exec);
}

/* A client's further messages resize its terminal, or cancel its job, as its leaving does. True if
 * it has just cancelled. `job` may be NULL. */
static bool take_messages(struct exec *exec, const struct job *job)
{
    struct rpc_message message = {0};
    if (exec->ending.cancelled_by)
        return false;
    while (exec->call) {
        if (!rpc_next(&exec->call->stream, &message))
            return false;
        if (!command_terminal(message.head).rows)
            break;
        if (job && job->process)
            process_resize(job->process, command_terminal(message.head));
    }
    exec->ending.cancelled_by = (int)field_count(message.head, "signal") ?: SIGTERM;
    /* The user's terminal is about to be restored, and further output would undo that. */
    if (job && job_has_terminal(job))
        foreground_mute(&exec->foreground);
    return true;
}

/* Once the job has ended: whether the readers have had its output, or have been given up on. A
 * program that ended by itself would have waited for its reader too. */
static bool come_to_rest(struct exec *exec)
{
    struct foreground *foreground = &exec->foreground;
    bool patient = foreground->answer && foreground->status != STATUS_TIMEOUT && !exec->download;
    if (exec->sandbox->withheld)
        foreground_withhold(foreground);
    if (exec->give_up_at == NEVER && !patient)
        exec->give_up_at =
            exec->download ? sandbox_deadline(exec->sandbox) : now_ms() + PATIENCE_MS;
    bool is_late = now_ms() >= exec->give_up_at;
    bool is_stuck = foreground_is_stuck(foreground, STREAM_STDOUT) ||
                    foreground_is_stuck(foreground, STREAM_STDERR);
    if (is_stuck && !is_late && !exec->ending.cancelled_by)
        return false;
    exec->capture.truncated |= is_stuck || exec->sandbox->withheld;
    return !exec->download || download_settle(exec, is_late);
}

int64_t execs_advance(struct calls *calls)
{
    int64_t next = NEVER;
    bool may_upload = true;
    for (struct exec **place = &calls->execs, *exec; (exec = *place);) {
        struct job *job = foreground_pace(&exec->foreground);
        /* A job that is stopped or started has a new deadline, or has ended. */
        if (take_messages(exec, job) && job) {
            job_stop(job, STATUS_CANCELLED);
            next = 0;
        } else if (job && exec->is_upload && may_upload && !job->number) {
            upload_begin(job);
            next = 0;
        }
        may_upload &= !exec->is_upload;
        if (!job && come_to_rest(exec) && !exec->sandbox->failed) {
            measure(exec);
            conclude(exec);
            close_exec(place);
            next = 0;
        } else {
            next = MIN(next, exec->give_up_at);
            place = &exec->next;
        }
    }
    return next;
}

void execs_drain(struct calls *calls)
{
    for (struct exec *exec = calls->execs; exec; exec = exec->next)
        exec->give_up_at = now_ms() + PATIENCE_MS;
    for (struct exec *exec = calls->execs; exec; exec = exec->next)
        while (!come_to_rest(exec))
            loop_once(&calls->sandbox->supervisor->loop, exec->give_up_at);
}

static void explain_pause(struct exec *exec)
{
    struct error *error = &exec->ending.error;
    exec->ending.status = STATUS_PAUSED;
    if (exec->foreground.pid)
        error_set(error, ERROR_CANCELLED, 0,
                  "the sandbox was paused; after 'mvbox resume', 'mvbox exec %s%s --attach %d' "
                  "takes the command up again",
                  exec->sandbox->id, exec->foreground.has_terminal ? " -t" : "",
                  exec->foreground.pid);
    else
        error_set(error, ERROR_CANCELLED, 0, "the sandbox was paused");
}

void execs_abandon(struct calls *calls, const char *reason)
{
    const struct ending *cause = &calls->sandbox->ending;
    while (calls->execs) {
        struct ending *ending = &calls->execs->ending;
        ending->status = cause->has_error ? cause->status : STATUS_CANCELLED;
        ending->has_error = true;
        error_set(&ending->error, cause->has_error ? cause->error.code : ERROR_CANCELLED, 0,
                  "the sandbox has ended, because %.360s", reason);
        if (cause->status == STATUS_PAUSED)
            explain_pause(calls->execs);
        close_exec(&calls->execs);
    }
}
