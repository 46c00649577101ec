#include "broker/jobs/saved_jobs.h"

#include <string.h>
#include <sys/ioctl.h>

#include "broker/jobs/cell.h"
#include "broker/jobs/command.h"
#include "broker/sandbox.h"
#include "proto/request.h"

static bool is_unsent(const struct process_input *input)
{
    int size = 0;
    return watch_is_open(&input->pipe) &&
           (input->queue.size > 0 || (ioctl(input->pipe.fd, FIONREAD, &size) == 0 && size > 0));
}

/* What "mvbox exec" has read of its own input ends with that client anyway. */
static const char *find_obstacle(const struct process *process)
{
    const struct job *job = process->job;
    if (job && job->kind->is_transfer)
        return "a file is being copied";
    if (process->held || is_unsent(&process->requests))
        return "a job is still starting";
    if (process->parts.size > 0 || (job && job->has_result))
        return "a cell is in the middle of a result";
    if (is_unsent(&process->input) && job && !field_is(job->options.request, "do", "exec"))
        return "a command has not read the input that it was sent";
    return NULL;
}

const char *jobs_find_obstacle(const struct sandbox *sandbox)
{
    const char *obstacle = NULL;
    for (const struct operation *each = sandbox->guest.operations; each; each = each->next)
        if (each->awaits_done && !each->done)
            obstacle = "a file is being copied";
    for (const struct process *each = sandbox->jobs.processes; each && !obstacle; each = each->next)
        obstacle = find_obstacle(each);
    return obstacle;
}

void jobs_stop_obstacles(struct sandbox *sandbox)
{
    for (const struct process *each = sandbox->jobs.processes; each; each = each->next)
        if (each->job && find_obstacle(each))
            job_stop(each->job, STATUS_CANCELLED);
}

static bool is_cell(const struct job *job)
{
    return strcmp(job->kind->name, "cell") == 0;
}

bool job_outlasts_pause(const struct job *job)
{
    return job->process && (job->pid || is_cell(job));
}

static json_t *save_job(const struct job *job)
{
    const struct digest *streams = job->streams;
    return must(json_pack(
        "{s:b, s:I, s:i, s:O*, s:O, s:O, s:I, s:I, s:o*, s:s*, s:i}", "cell", is_cell(job),
        "number", json_count(job->number), "pid", job->pid, "request", job->options.request,
        "notes", job->notes, "findings", job->findings, "run_ms",
        (json_int_t)(now_us() - job->began_us) / 1000, "output",
        json_count(job->earlier_output + streams[STREAM_STDOUT].size + streams[STREAM_STDERR].size),
        "timeout_ms",
        job->deadline == NEVER ? NULL : json_integer(MAX(job->deadline - now_ms(), 0)), "stopped",
        job->stopped ? status_name(job->stopped) : NULL, "attempts", job->attempts));
}

static json_t *save_process(const struct process *process)
{
    const struct job *job = process->job;
    const struct frame_exited *exit = &process->exit;
    bool goes_on = job && job_outlasts_pause(job);
    return must(json_pack(
        "{s:I, s:b, s:b, s:[b, b], s:[I, I], s:b, s:o*, s:o*}", "operation",
        (json_int_t)process->operation.id, "results", !process->parts_ended, "terminal",
        process->has_terminal, "closed", process->input.closing, process->requests.closing,
        "positions", json_count(process->outputs[0].position),
        json_count(process->outputs[1].position), "killed", process->killed || (job && !goes_on),
        "exit",
        process->exited ? json_pack("[i, i, i]", exit->code, exit->signal, exit->limits) : NULL,
        "job", goes_on ? save_job(job) : NULL));
}

json_t *jobs_save(const struct sandbox *sandbox)
{
    const struct jobs *jobs = &sandbox->jobs;
    json_t *processes = must(json_array()), *contexts = must(json_array());
    for (const struct process *each = jobs->processes; each; each = each->next)
        json_array_insert_new(processes, 0, save_process(each));
    for (const struct context *each = jobs->contexts; each; each = each->next)
        json_push(contexts,
                  json_pack("{s:s, s:o, s:s, s:b, s:I, s:I}", "id", each->id, "folder",
                            json_text(each->folder), "language", each->language->name, "default",
                            each->is_default, "count", each->count, "operation",
                            (json_int_t)(each->process ? each->process->operation.id : 0)));
    return must(json_pack("{s:o, s:o, s:I, s:I, s:b}", "processes", processes, "contexts", contexts,
                          "last_number", json_count(jobs->last_number), "last_context",
                          json_count(jobs->last_context), "parked", jobs->runner_is_parked));
}

static bool has(const json_t *object, const char *key)
{
    return json_is_true(json_object_get(object, key));
}

static json_t *item(const json_t *object, const char *key, size_t index)
{
    return json_array_get(json_object_get(object, key), index);
}

static void restore_job(struct process *process, const json_t *saved, struct job_options options)
{
    struct sandbox *sandbox = process->sandbox;
    const struct sandbox_config *config = sandbox->config;
    options.request = json_object_get(saved, "request");
    options.terminal = (struct terminal_size){process->has_terminal, process->has_terminal};
    struct job *job = has(saved, "cell") ? cell_queue(sandbox, NULL, &options, "", 0)
                                         : command_open(sandbox, &options);
    job->process = process;
    process->job = job;
    job->is_resumed = true;
    job->number = field_count(saved, "number");
    job->pid = (int32_t)field_count(saved, "pid");
    job->began_us = now_us() - (int64_t)MIN(field_count(saved, "run_ms"), INT32_MAX) * 1000;
    job->earlier_output = MIN(field_count(saved, "output"), config->max_output);
    json_object_update(job->notes, json_object_get(saved, "notes"));
    json_array_extend(job->findings, json_object_get(saved, "findings"));
    if (json_object_get(saved, "timeout_ms")) {
        uint64_t left = MIN(field_count(saved, "timeout_ms"), INT64_MAX / 2);
        job->deadline = now_ms() + (int64_t)left;
        job->options.timeout_ms = left + field_count(saved, "run_ms");
    }
    for (enum status status = STATUS_TIMEOUT; status <= STATUS_ERROR; status++)
        job->stopped = field_is(saved, "stopped", status_name(status)) ? status : job->stopped;
    job->attempts = (unsigned)field_count(saved, "attempts");
}

static bool restore_process(struct sandbox *sandbox, const json_t *saved,
                            const struct job_options *options, struct error *error)
{
    uint16_t size = has(saved, "terminal");
    const struct frame_execute how = {
        EXECUTE_RESUMED | (has(saved, "results") ? EXECUTE_RESULTS : 0), {size, size}};
    struct process *process =
        process_resume(sandbox, (uint32_t)field_count(saved, "operation"), how, error);
    if (!process)
        return false;
    struct process_input *inputs[] = {&process->input, &process->requests};
    for (size_t i = 0; i < COUNT(inputs); i++) {
        process->outputs[i].position = (uint64_t)json_integer_value(item(saved, "positions", i));
        if (json_is_true(item(saved, "closed", i)))
            process_close_input(inputs[i]);
    }
    if (json_object_get(saved, "exit"))
        process_on_exit(process,
                        (struct frame_exited){(uint8_t)json_integer_value(item(saved, "exit", 0)),
                                              (uint8_t)json_integer_value(item(saved, "exit", 1)),
                                              (uint8_t)json_integer_value(item(saved, "exit", 2))});
    if (has(saved, "killed"))
        process_kill(process);
    if (json_object_get(saved, "job"))
        restore_job(process, json_object_get(saved, "job"), *options);
    return true;
}

/* A fork's Python interpreter gets the fork's own variables and random streams. */
static void renew_interpreter(struct process *process)
{
    autobuffer struct buffer request = {0};
    request_write(&request, (char *[]){"forked", NULL}, process->sandbox->config->program.variables,
                  NULL, 0);
    process_write(&process->requests, &request);
}

static void restore_context(struct sandbox *sandbox, const json_t *saved, bool forks)
{
    const struct language *language = language_find(field_text(saved, "language"));
    struct context *context =
        context_add(sandbox, field_text(saved, "folder"), language ?: language_python);
    snprintf(context->id, sizeof context->id, "%s", field_text(saved, "id"));
    context->is_default = has(saved, "default");
    context->count = json_count(field_count(saved, "count"));
    struct process *process = sandbox->jobs.processes;
    while (process && (process->holder || process->operation.id != field_count(saved, "operation")))
        process = process->next;
    context->process = process;
    if (process)
        process->holder = &context->process;
    if (process && forks && language == language_python)
        renew_interpreter(process);
}

bool jobs_restore(struct sandbox *sandbox, const json_t *saved, const struct job_options *options,
                  bool forks, struct error *error)
{
    struct jobs *jobs = &sandbox->jobs;
    const json_t *each;
    size_t index;
    json_array_foreach (json_object_get(saved, "processes"), index, each)
        if (!restore_process(sandbox, each, options, error))
            return false;
    for (size_t i = 0; i < 2 * MAX_CONTEXTS && (each = item(saved, "contexts", i)); i++)
        restore_context(sandbox, each, forks);
    jobs->last_number = field_count(saved, "last_number");
    jobs->last_context = field_count(saved, "last_context");
    jobs->runner_is_parked = has(saved, "parked");
    return true;
}
