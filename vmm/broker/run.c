#include "broker/run.h"

#include <signal.h>

#include "broker/files/changes.h"
#include "broker/jobs/cell.h"
#include "broker/jobs/command.h"
#include "broker/result/outcome.h"

void task_start_job(struct foreground *foreground, const struct program *program)
{
    struct sandbox *sandbox = foreground->sandbox;
    foreground->capture->is_cell = !program->command;
    if (program->command)
        command_start_program(sandbox, program, &foreground->options);
    else
        cell_queue(sandbox, context_find(sandbox, ""), &foreground->options,
                   buffer_data(program->code), program->code->size);
}

static bool run_job(struct task *task, struct foreground_streams streams, struct error *error)
{
    struct sandbox *sandbox = &task->sandbox;
    const struct sandbox_config *config = sandbox->config;
    struct foreground *foreground = &task->foreground;
    /* Output that is passed on needs no memory, and a copy of it must not change that. */
    bool is_unbounded = streams.outputs[0] >= 0 && config->max_output == UNLIMITED;
    uint64_t copy_limit = is_unbounded ? DEFAULT_MAX_OUTPUT : config->max_output;
    foreground_open(foreground, sandbox, streams, &sandbox->capture,
                    config->wants_result ? copy_limit : 0);
    sandbox->capture.clip = config->wants_result ? config->clip : 0;
    foreground->options.timeout_ms = config->timeout_ms;
    foreground->options.max_output = config->max_output;

    int64_t began = now_us();
    task_start_job(foreground, &config->program);
    bool healthy = foreground_wait(foreground, error);
    sandbox->ending.run_us = now_us() - began;
    sandbox->ending.status = foreground->status;
    ports_drain(sandbox);
    /* These are the signals of a program whose code or data has changed under it. */
    int signal = sandbox->capture.exit.signal;
    bool crashed = signal == SIGSEGV || signal == SIGBUS || signal == SIGILL;
    return healthy && (!crashed || start_check_snapshot(sandbox, error));
}

static bool collect(struct task *task, int changes, struct error *error)
{
    struct sandbox *sandbox = &task->sandbox;
    /* The gateway's last reports may hold a violation, which must come before any file does. */
    if (sandbox->config->stops)
        egress_close(&sandbox->egress);
    if (sandbox->config->program.builds && task_exit_status(task) == 0)
        return changes_collect(sandbox, changes, error);
    return sandbox_collect(sandbox, &sandbox->outputs, error);
}

void task_run(struct task *task, struct supervisor *supervisor, const struct sandbox_config *config,
              struct foreground_streams streams, int changes)
{
    struct sandbox *sandbox = &task->sandbox;
    struct error error;
    bool healthy = sandbox_open(sandbox, supervisor, config, &error) &&
                   sandbox_start(sandbox, &error) && run_job(task, streams, &error) &&
                   collect(task, changes, &error);
    sandbox_stop(sandbox, healthy ? NULL : &error);

    if (sandbox->withheld)
        foreground_withhold(&task->foreground);
    sandbox->capture.truncated |= sandbox->withheld;
    if (!outputs_save_figures(&sandbox->outputs, &sandbox->capture, &error))
        sandbox_end_in_error(sandbox, &error);
    /* The VM's memory does not wait for a slow reader. */
    if (foreground_is_stuck(&task->foreground, STREAM_STDOUT) ||
        foreground_is_stuck(&task->foreground, STREAM_STDERR))
        guest_stop(sandbox);
    /* A program that ended by itself would have waited for its reader too. */
    bool patient = !sandbox->ending.has_error && task->foreground.status != STATUS_TIMEOUT;
    if (!foreground_flush(&task->foreground, patient, &error))
        sandbox_end_in_error(sandbox, &error);
    sandbox_seal(sandbox);
}

int task_exit_status(const struct task *task)
{
    const struct job_outcome outcome = outcome_of(&task->sandbox);
    return outcome_exit_status(&outcome);
}

void task_free(struct task *task)
{
    foreground_close(&task->foreground);
    sandbox_free(&task->sandbox);
}
