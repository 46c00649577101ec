#include "broker/jobs/keeper.h"

#include <stdarg.h>
#include <string.h>

#include "broker/jobs/account.h"
#include "broker/jobs/job.h"
#include "broker/result_json.h"

#define MAX_CALLS 256
#define MAX_BACKLOG (128 * MIB)
#define LAST_REPORT_MS 5000
#define LAST_WORDS_MS 1000

void call_answer(struct call *call, json_t *fields)
{
    json_object_update_missing_new(must(fields), json_pack("{s:s}", "type", "end"));
    rpc_send(&call->conduit, fields, NULL, 0);
    call->answered = true;
    call->job = NULL;
}

void call_refuse(struct call *call, enum problem problem, const char *format, ...)
{
    char message[1000];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    call_answer(call, json_pack("{s:s, s:i, s:o}", "type", "refused", "problem", problem, "message",
                                json_text(message)));
}

/* What has been taken from a queue stays in memory until all of it has. */
static size_t held_by(const struct buffer *queue)
{
    return queue->start + queue->size;
}

bool keeper_is_full(const struct keeper *keeper)
{
    uint64_t bytes = 0;
    for (const struct call *call = keeper->calls; call; call = call->next)
        bytes += call->conduit.out.size;
    for (const struct job *job = keeper->jobs; job; job = job->next)
        bytes += job->payload.size + job->request_size + job->result_size;
    for (const struct process *process = keeper->processes; process; process = process->next)
        bytes += held_by(&process->input.queue) + held_by(&process->requests.queue);
    return bytes > MAX_BACKLOG;
}

static void tell_verdict(struct call *call, const struct rpc_message *parcel)
{
    struct keeper *keeper = call->keeper;
    json_t *findings = must(json_copy(keeper->findings));
    (void)parcel;
    json_array_extend(findings, keeper->task.judge.findings);
    call_answer(call,
                json_pack("{s:s, s:o}", "verdict", judge_verdict(findings), "findings", findings));
}

static const struct {
    const char *name;
    call_handler *handle;
    bool when_full; /* it takes little room, or makes some */
} handlers[] = {
    {"cell", cells_run},
    {"contexts", contexts_list},
    {"context.add", contexts_add},
    {"context.remove", contexts_remove, true},
    {"context.restart", contexts_restart, true},
    {"command", commands_run},
    {"attach", commands_attach},
    {"input", commands_feed},
    {"signal", commands_signal, true},
    {"commands", commands_list},
    {"file", files_operate},
    {"save", files_save},
    {"verdict", tell_verdict, true},
};

static void hear_call(struct call *call)
{
    struct rpc_message parcel;
    if (call->asked || !rpc_next(&call->conduit, &parcel))
        return;
    call->asked = true;
    size_t i = 0;
    while (i < COUNT(handlers) && !field_is(parcel.head, "do", handlers[i].name))
        i++;
    if (call->keeper->call_count > MAX_CALLS)
        call_refuse(call, PROBLEM_BUSY, "the sandbox has %d requests open", MAX_CALLS);
    else if (i == COUNT(handlers))
        call_refuse(call, PROBLEM_INTERNAL,
                    "mvbox was replaced while the server ran: restart that");
    else if (!handlers[i].when_full && keeper_is_full(call->keeper))
        call_refuse(call, PROBLEM_BUSY, "the sandbox has too much input and output waiting");
    else
        handlers[i].handle(call, &parcel);
    rpc_forget(&call->conduit);
    buffer_free(&call->conduit.in);
}

/* Returns when to call it again. */
static int64_t accept_calls(struct keeper *keeper)
{
    int64_t next = NEVER;
    for (struct call *call = keeper->calls; call; call = call->next) {
        if (!call->answered && now_ms() >= call->accept_at) {
            rpc_send(&call->conduit, json_pack("{s:s}", "type", "accepted"), NULL, 0);
            call->accept_at = NEVER;
        }
        next = call->answered ? next : MIN(next, call->accept_at);
    }
    return next;
}

static void sweep_calls(struct keeper *keeper)
{
    for (struct call **place = &keeper->calls, *call; (call = *place);) {
        rpc_flush(&call->conduit);
        if (!call->conduit.hung_up && (!call->answered || call->conduit.out.size > 0)) {
            place = &call->next;
            continue;
        }
        struct job *job = call->job;
        *place = call->next;
        keeper->call_count--;
        rpc_close(&call->conduit);
        free(call);
        if (job && job->attended)
            job_stop(job, STATUS_CANCELLED);
    }
}

static void control_ready(void *owner, short events)
{
    struct keeper *keeper = owner;
    int fd;
    json_auto_t *notice = control_receive(keeper->control.fd, &fd);
    (void)events;
    if (fd >= 0) {
        struct call **place = &keeper->calls;
        while (*place)
            place = &(*place)->next;
        struct call *call = *place = must(malloc(sizeof *call));
        *call = (struct call){.keeper = keeper, .accept_at = NEVER};
        keeper->call_count++;
        rpc_open(&call->conduit, keeper->control.loop, fd);
        call->conduit.watch.ready(&call->conduit, POLLIN); /* the request is there already */
    } else if (notice || errno == EPIPE || errno == ECONNRESET) {
        keeper->farewell =
            notice ? json_incref(notice) : json_pack("{s:s}", "reason", "its server has gone");
        keeper->control.events = 0;
    }
}

/* Returns when to call it again. */
static int64_t advance(struct keeper *keeper)
{
    for (struct call *call = keeper->calls; call; call = call->next)
        hear_call(call);
    sweep_calls(keeper);
    int64_t deadline = processes_advance(keeper);
    jobs_enforce(keeper);
    cells_advance(keeper);
    account_report(keeper);
    int64_t acceptance = accept_calls(keeper);
    deadline = MIN(deadline, acceptance);
    sweep_calls(keeper);
    processes_pace(keeper);
    return keeper->farewell ? 0 : MIN(deadline, jobs_deadline(keeper));
}

/* What is still running may have done something since the last job ended. */
static bool hear_last_report(struct sandbox *sandbox)
{
    struct supervisor *supervisor = sandbox->resources->supervisor;
    struct operation operation = {0};
    struct error error;
    int cancelled_by = supervisor->cancelled_by;
    supervisor->cancelled_by = 0;
    bool heard =
        operation_begin(sandbox, &operation, (struct message){MESSAGE_DRAIN}, NULL, 0, &error) &&
        sandbox_await(sandbox, &operation.done, now_ms() + LAST_REPORT_MS, "", &error);
    operation_end(sandbox, &operation);
    supervisor->cancelled_by = cancelled_by;
    return heard;
}

static void explain(struct keeper *keeper, const struct error *error)
{
    const char *violation = account_find_violation(keeper);
    if (error && error->code == ERROR_STOPPED)
        snprintf(keeper->reason, sizeof keeper->reason, "it was stopped at a violation: it %.300s",
                 violation);
    else if (error && error->code != ERROR_CANCELLED)
        snprintf(keeper->reason, sizeof keeper->reason, "%s", error->message);
    else
        snprintf(keeper->reason, sizeof keeper->reason, "%s",
                 keeper->farewell ? field_text(keeper->farewell, "reason")
                                  : "it was ended by 'mvbox kill', or by a signal");
}

json_t *keeper_describe(const char *type, const struct settings *settings)
{
    return must(json_pack("{s:s, s:I, s:I, s:I}", "type", type, "memory",
                          (json_int_t)settings->memory, "cpus", (json_int_t)settings->cpus, "disk",
                          (json_int_t)settings->disk));
}

static bool conduct(struct task *task, const struct sandbox_config *plan, struct error *error)
{
    struct keeper *keeper = (struct keeper *)task;
    struct sandbox *sandbox = &task->sandbox;
    int64_t began = now_us();
    /* A job may be over before the witness has had anything to say. */
    sandbox->witness.heard |= !plan->settings.kernel;
    keeper->runner_is_parked = task->start.warm;
    keeper->control.events = POLLIN;
    json_t *ready = keeper_describe("ready", &plan->settings);
    json_put(ready, "id", json_string(task->id));
    control_send(keeper->control.fd, ready, -1);

    bool healthy = true;
    while (healthy && !keeper->farewell)
        healthy = sandbox_step(sandbox, advance(keeper), error);
    keeper->control.events = 0;
    /* A server that dies takes its keepers along by a signal. */
    if (!healthy && error->code == ERROR_CANCELLED && !keeper->farewell)
        control_ready(keeper, POLLIN);
    healthy = healthy || error->code == ERROR_CANCELLED;

    processes_pause(keeper);
    bool heard = hear_last_report(sandbox);
    if (healthy && sandbox->failed)
        *error = sandbox->error;
    healthy &= !sandbox->failed;
    if (healthy && !heard)
        witness_sum_up(&sandbox->witness, false);
    task->status = json_is_true(json_object_get(keeper->farewell, "timed_out")) ? STATUS_TIMEOUT
                                                                                : STATUS_CANCELLED;
    task->run_us = now_us() - began;
    jobs_abandon(keeper, heard);
    explain(keeper, healthy ? NULL : error);
    sandbox_raise(sandbox, SOURCE_HOST, "sandbox.end",
                  json_pack("{s:o}", "reason", json_text(keeper->reason)));
    account_close(keeper);
    return healthy;
}

static json_t *describe_end(const char *reason, enum problem problem)
{
    return must(json_pack("{s:s, s:o, s:i}", "type", "ended", "reason", json_text(reason),
                          "problem", problem));
}

void keeper_decline(const struct error *error, enum problem problem)
{
    control_send(BROKER_FD_CONTROL, describe_end(error->message, problem), -1);
}

static void say_goodbye(struct keeper *keeper, struct supervisor *supervisor)
{
    struct task *task = &keeper->task;
    json_auto_t *result = result_describe(task);
    if (!*keeper->reason)
        explain(keeper, &task->error);
    enum error_code code = task->failed ? task->error.code : ERROR_HOST;
    json_t *notice = describe_end(keeper->reason, code == ERROR_BUSY    ? PROBLEM_BUSY
                                                  : code == ERROR_USAGE ? PROBLEM_INVALID
                                                                        : PROBLEM_INTERNAL);
    json_object_update_new(notice,
                           json_pack("{s:s, s:s, s:I}", "status", field_text(result, "status"),
                                     "verdict", field_text(result, "verdict"), "bytes",
                                     (json_int_t)account_measure_sealed(keeper)));
    control_send(keeper->control.fd, notice, -1);

    for (struct call *call = keeper->calls; call; call = call->next)
        if (!call->answered)
            call_answer(call, json_pack("{s:s, s:i, s:o, s:s, s:O}", "type", "refused", "problem",
                                        PROBLEM_GONE, "message", json_text(keeper->reason),
                                        "verdict", field_text(result, "verdict"), "findings",
                                        json_object_get(result, "findings")));
    int64_t deadline = now_ms() + LAST_WORDS_MS;
    for (sweep_calls(keeper); keeper->calls && now_ms() < deadline; sweep_calls(keeper))
        loop_once(&supervisor->loop, deadline);
}

void keeper_run(struct keeper *keeper, struct supervisor *supervisor)
{
    _Static_assert(offsetof(struct keeper, task) == 0, "conduct() finds the keeper by its task");
    keeper->plan.conduct = conduct;
    keeper->plan.program.lasting = true;
    watch_open(&keeper->control, &supervisor->loop, BROKER_FD_CONTROL, 0, control_ready, keeper);
    account_open(keeper);
    task_run(&keeper->task, supervisor, &keeper->plan);
    say_goodbye(keeper, supervisor);
    task_free(&keeper->task);
}
