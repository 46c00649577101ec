#include "broker/task.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "audit/lines.h"
#include "broker/files/changes.h"

#define MEASURE_MS 1000

void task_fail(struct task *task, const struct error *error)
{
    if (task->failed && error->code != ERROR_CANCELLED)
        return;
    task->failed = true;
    task->error = *error;
    /* A limit that the host has enforced stands, whatever the guest does about it. */
    bool stopped = task->status == STATUS_TIMEOUT || task->status == STATUS_OUTPUT_LIMIT;
    if (error->code == ERROR_CANCELLED)
        task->status = STATUS_CANCELLED;
    else if (error->code == ERROR_STOPPED)
        task->status = STATUS_STOPPED;
    else if (error->code != ERROR_GUEST)
        task->status = STATUS_ERROR;
    else if (!stopped)
        task->status = STATUS_GUEST_FAULT;
}

static bool enlist(struct task *task, struct supervisor *supervisor,
                   const struct sandbox_config *plan, struct error *error)
{
    struct listing listing = {.cpus = (uint32_t)plan->settings.cpus,
                              .memory = plan->settings.memory,
                              .started = time(NULL)};
    memcpy(listing.id, task->id, sizeof listing.id);
    snprintf(listing.image, sizeof listing.image, "%s", plan->settings.image);
    const char *tenant = plan->record.tags.tenant;
    snprintf(listing.tenant, sizeof listing.tenant, "%s", tenant ? tenant : "");
    char *const cell[] = {plan->conduct ? "(lasting)" : "--code", (char *)plan->program.cell_name,
                          NULL};
    size_t size = 0;
    for (char *const *word = plan->program.command ? plan->program.command : cell;
         *word && size < sizeof listing.command; word++)
        size += (size_t)snprintf(listing.command + size, sizeof listing.command - size, "%s%s",
                                 size ? " " : "", *word);
    return registry_join(&task->registration, supervisor, &listing, error);
}

static void stop_at_violation(void *owner, json_t *event)
{
    struct task *task = owner;
    struct error error;
    if (!field_is(event, "type", "finding") || !field_is(event, "severity", "high"))
        return;
    task->execution.allowance.withheld = true;
    /* Files that are on their way must all be heard of, to be removed. */
    error_set(&error, ERROR_STOPPED, 0, "the task was stopped at a violation");
    if (!task->collecting)
        sandbox_fail(&task->sandbox, &error);
}

static void appoint_judge(struct task *task, const struct sandbox_config *plan)
{
    const struct buffer *code = plan->program.code;
    judge_open(&task->judge, &task->events, &plan->intent, plan->decoys);
    if (code)
        judge_read_code(&task->judge, buffer_data(code), code->size);
    task->stopper = (struct listener){stop_at_violation, task};
    if (plan->stops)
        events_listen(&task->events, &task->stopper);
}

/* All that can be wrong with the caller's files is found here, before a VM is started. */
static bool prepare(struct task *task, struct supervisor *supervisor,
                    const struct sandbox_config *plan, struct error *error)
{
    if (!sandbox_new_id(task->id, error) ||
        !inputs_check(&plan->inputs, plan->settings.disk, error) ||
        !outputs_open(&task->outputs, plan->out, plan->overwrite, error) ||
        (plan->result_file && !outputs_reserve(&task->outputs, plan->result_file, error)) ||
        !resources_open(&task->resources, supervisor, &plan->settings, error) ||
        !program_check(&plan->program, &task->resources.image, error))
        return false;
    task->resources.out = task->outputs.folder;
    task->resources.overwrite = plan->overwrite;
    task->resources.events = &task->events;
    task->resources.judge = &task->judge;
    task->resources.grants = &plan->grants;
    if (plan->grants.tools)
        task->resources.tool_variables = tools_environment(task->id, &plan->record.tags);
    task->resources.decoys = plan->decoys;
    if (!recording_begin(task, plan, error))
        return false;
    appoint_judge(task, plan);
    return enlist(task, supervisor, plan, error);
}

static enum status status_of(const struct execution *execution)
{
    if (execution->ending != ENDING_OWN)
        return execution->ending == ENDING_TIMEOUT ? STATUS_TIMEOUT : STATUS_OUTPUT_LIMIT;
    if (execution->exit.limits & LIMIT_MEMORY)
        return STATUS_OUT_OF_MEMORY;
    return execution->exit.signal ? STATUS_SIGNALED : STATUS_EXITED;
}

static bool execute(struct task *task, const struct sandbox_config *plan, struct error *error)
{
    autobuffer struct buffer request = {0};
    bool passes_on = plan->outputs[0] >= 0;
    /* Output that is passed on needs no memory, and a copy of it must not change that. */
    uint64_t copy_limit =
        passes_on && plan->max_output == UNLIMITED ? DEFAULT_MAX_OUTPUT : plan->max_output;
    const struct execution_plan execution = {
        .request = &request,
        .flags =
            program_request(&plan->program, &task->resources.image, task->start.warm, &request),
        .input = plan->input,
        .outputs = {plan->outputs[0], plan->outputs[1]},
        .copy_limit = plan->wants_result ? copy_limit : 0,
        .max_output = plan->max_output,
        .keep_html = plan->program.html,
        .taps = task->recording.taps,
    };
    int64_t began = now_us();
    bool healthy = execution_start(&task->execution, &task->sandbox, &execution, error) &&
                   execution_wait(&task->execution, now_ms() + (int64_t)plan->timeout_ms, error);
    task->run_us = now_us() - began;
    task->status = status_of(&task->execution);
    return healthy;
}

static void measure(struct task *task)
{
    struct vm *vm = &task->sandbox.vm;
    struct error ignored;
    vm_command(vm, MONITOR_MEASURE);
    if (sandbox_await(&task->sandbox, &vm->measured, now_ms() + MEASURE_MS, "", &ignored))
        task->usage = vm->usage;
}

/* A file that has replaced another cannot be taken back, so all that could still stop the task is
 * heard first. */
static bool collect(struct task *task, const struct sandbox_config *plan, struct error *error)
{
    struct sandbox *sandbox = &task->sandbox;
    if (plan->stops)
        egress_close(&sandbox->egress);
    if (plan->stops && plan->decoys && !outputs_inspect(&task->outputs, sandbox, error))
        return false;
    if (sandbox->failed) {
        *error = sandbox->error;
        return false;
    }
    task->collecting = true;
    if (plan->program.builds && task_exit_status(task) == 0)
        return changes_collect(sandbox, plan->changes, error);
    return outputs_collect(&task->outputs, sandbox, error);
}

static bool use_sandbox(struct task *task, const struct sandbox_config *plan, int64_t began,
                        struct error *error)
{
    task->started = start_sandbox(&task->sandbox, &task->resources, task->id,
                                  !plan->program.command, &task->start, error);
    task->start_us = now_us() - began;
    task->missing_layers = task->sandbox.missing_layers;
    bool healthy = task->started && recording_put_inputs(task, plan, error) &&
                   (plan->conduct ? plan->conduct(task, plan, error)
                                  : execute(task, plan, error) && collect(task, plan, error));
    if (!healthy)
        sandbox_raise_fault(&task->sandbox, error, task->started);
    if (task->started)
        witness_sum_up(&task->sandbox.witness, healthy || task->execution.allowance.withheld);
    if (task->started && plan->wants_result)
        measure(task);
    if (!healthy)
        buffer_append(&task->kernel_log, buffer_data(&task->sandbox.vm.log),
                      task->sandbox.vm.log.size);
    sandbox_destroy(&task->sandbox);
    return healthy;
}

static void withhold(struct task *task)
{
    execution_withhold(&task->execution);
    outputs_withdraw(&task->outputs);
    buffer_free(&task->kernel_log);
    task->status = STATUS_STOPPED;
}

static void conclude(struct task *task)
{
    if (!task->judge.events)
        return;
    if (!task->started)
        events_raise(&task->events, SOURCE_HOST, "witness.lost",
                     json_pack("{s:s}", "detail", "the task did not start"));
    judge_conclude(&task->judge);
    if (task->execution.allowance.withheld)
        withhold(task);
}

void task_run(struct task *task, struct supervisor *supervisor, const struct sandbox_config *plan)
{
    struct error error;
    int64_t began = now_us();
    if (!prepare(task, supervisor, plan, &error) || !use_sandbox(task, plan, began, &error))
        task_fail(task, &error);
    watch_close(&task->registration.socket);

    struct execution *execution = &task->execution;
    conclude(task);
    if (execution->results.ended &&
        !outputs_save_figures(&task->outputs, &execution->results, &error))
        task_fail(task, &error);
    /* A program that ended by itself would have waited for its reader too. */
    bool patient = !task->failed && execution->ending != ENDING_TIMEOUT;
    if (!execution_flush(execution, supervisor, patient, &error))
        task_fail(task, &error);
    task->cancelled_by = supervisor->cancelled_by;
    task->total_us = now_us() - began;
    recording_end(task, plan);
}

int task_exit_status(const struct task *task)
{
    switch (task->status) {
    case STATUS_EXITED:
        return task->execution.exit.code;
    case STATUS_SIGNALED:
        return 128 + task->execution.exit.signal;
    case STATUS_OUT_OF_MEMORY:
        return 137;
    case STATUS_TIMEOUT:
        return 124;
    case STATUS_OUTPUT_LIMIT:
        return 122;
    case STATUS_STOPPED:
        return 123;
    case STATUS_GUEST_FAULT:
        return 121;
    case STATUS_CANCELLED:
        return task->cancelled_by == SIGINT ? 130 : 143;
    default:
        return 125;
    }
}

void task_free(struct task *task)
{
    execution_close(&task->execution);
    outputs_close(&task->outputs, !task->started);
    resources_close(&task->resources);
    judge_close(&task->judge);
    buffer_free(&task->kernel_log);
}
