#include "broker/jobs/job.h"

#include <inttypes.h>
#include <signal.h>
#include <stdarg.h>
#include <string.h>

#include "base/text.h"
#include "broker/jobs/cell.h"
#include "broker/jobs/saved_jobs.h"
#include "broker/sandbox.h"

#define MAX_BACKLOG (128 * MIB)
#define INTERRUPTS 4 /* each is given a second more than the last */
/* How long a guest gets to end a job that was killed: alone, and among others. */
#define ONE_SHOT_KILL_MS 5000
#define KILL_MS 30000

const char *status_name(enum status status)
{
    static const char *const names[] = {
        [STATUS_EXITED] = "exited",
        [STATUS_SIGNALED] = "signaled",
        [STATUS_OUT_OF_MEMORY] = "out_of_memory",
        [STATUS_TIMEOUT] = "timeout",
        [STATUS_OUTPUT_LIMIT] = "output_limit",
        [STATUS_STOPPED] = "stopped",
        [STATUS_GUEST_FAULT] = "guest_fault",
        [STATUS_CANCELLED] = "cancelled",
        [STATUS_ERROR] = "error",
        [STATUS_PAUSED] = "paused",
    };
    return names[status];
}

struct job *job_open(struct sandbox *sandbox, const struct job_kind *kind,
                     const struct job_options *options)
{
    struct job **place = &sandbox->jobs.list;
    while (*place)
        place = &(*place)->next;
    struct job *job = *place = must(malloc(sizeof *job));
    *job = (struct job){NULL,
                        sandbox,
                        kind,
                        *options,
                        .deadline = NEVER,
                        .findings = must(json_array()),
                        .notes = must(json_object())};
    json_incref(options->request);
    for (size_t i = 0; i < COUNT(job->streams); i++)
        digest_begin(&job->streams[i]);
    sandbox->jobs.count++;
    return job;
}

void job_renew_deadline(struct job *job)
{
    uint64_t timeout_ms = job->options.timeout_ms;
    job->deadline = timeout_ms == UNLIMITED ? NEVER : now_ms() + (int64_t)timeout_ms;
}

/* A program with only those fields that say who the job runs as. */
static struct program identity_of(const struct job *job)
{
    const struct program *program = &job->sandbox->config->program;
    return (struct program){.served = program->served,
                            .grants_root = program->grants_root,
                            .asks_for_root =
                                json_is_true(json_object_get(job->options.request, "root"))};
}

static bool is_root(const struct job *job)
{
    const struct program identity = identity_of(job);
    return program_is_root(&identity);
}

void job_begin(struct job *job, json_t *description)
{
    json_auto_t *owned = must(description);
    job_renew_deadline(job);
    job->began_us = now_us();
    job->number = ++job->sandbox->jobs.last_number;
    if (job->options.one_shot)
        return;

    json_t *names = must(json_array()), *value;
    const char *name;
    json_object_foreach (json_object_get(job->options.request, "env"), name, value)
        json_push(names, json_text(name));
    json_t *fields = must(json_pack("{s:I, s:s, s:o}", "job", (json_int_t)job->number, "kind",
                                    job->kind->name, "env", names));
    json_object_update(fields, owned);
    if (is_root(job))
        json_put(fields, "user", json_string("root"));
    sandbox_raise(job->sandbox, SOURCE_HOST, "job.start", fields);
}

bool job_execute(struct job *job, struct buffer *request, uint32_t flags)
{
    struct sandbox *sandbox = job->sandbox;
    struct error error = sandbox->error;
    flags |= is_root(job) ? EXECUTE_ROOT : 0;
    /* Only the jobs of "mvbox exec" have a result object, which names the limits reached. */
    flags |= sandbox->config->lifetime_ms ? EXECUTE_LIMITS : 0;
    const struct frame_execute how = {flags, job->options.terminal};
    /* Nothing runs that could not be recorded. */
    job->process = sandbox->failed
                       ? NULL
                       : process_start(sandbox, request, !job->kind->interruptible, how, &error);
    if (!job->process) {
        if (job->options.one_shot)
            sandbox_fail(sandbox, &error);
        job_refuse(job, error.code == ERROR_BUSY ? PROBLEM_BUSY : PROBLEM_INTERNAL, error.message);
        return false;
    }
    job->process->job = job;
    return true;
}

char **job_variables(const struct job *job, char *const *first)
{
    return variables_join(first, json_object_get(job->options.request, "env"));
}

bool job_execute_builtin(struct job *job, json_t *words)
{
    json_auto_t *owned = must(words);
    const struct sandbox *sandbox = job->sandbox;
    autofree char **arguments = must(calloc(json_array_size(owned) + 2, sizeof *arguments));
    autofree char **variables = job_variables(job, sandbox->config->program.variables);
    autobuffer struct buffer request = {0};
    arguments[0] = BUILTIN;
    for (size_t i = 0; i < json_array_size(owned); i++)
        arguments[i + 1] = (char *)json_string_value(json_array_get(owned, i));
    struct program program = identity_of(job);
    program.command = arguments;
    program.variables = variables;
    program.no_entrypoint = true;
    program.terminal = job_has_terminal(job);
    program_request(&program, &sandbox->resources.image, NULL, &request);
    if (!job_execute(job, &request, EXECUTE_RESULTS))
        return false;
    job->process->held = true;
    return true;
}

void job_announce(struct job *job)
{
    job->process->held = false;
    job->options.listener->on_start(job);
}

static void copy_input(struct job *job, const char *data, size_t size)
{
    struct attachment *copy = &job->input_copy;
    char name[RECORD_MAX_NAME + 1];
    int length = snprintf(name, sizeof name, "stdin-%" PRIu64, job->number);
    if (job->is_resumed)
        snprintf(name + length, sizeof name - (size_t)length, "-%" PRIu64,
                 job->sandbox->events.count);
    job->sandbox->recording.has_inputs = true;
    if (!copy->record)
        attachment_begin(copy, &job->sandbox->recording.record,
                         job->options.one_shot ? "stdin" : name);
    attachment_add(copy, data, MIN(size, COPY_LIMIT - copy->digest.size));
}

void job_write_input(struct job *job, const char *data, size_t size)
{
    autobuffer struct buffer bytes = {0};
    struct error error;
    if (size == 0)
        return;
    if (job->input_tap.see)
        tap_show(&job->input_tap, data, size);
    else
        copy_input(job, data, size);
    digest_add(&job->streams[STREAM_STDIN], data, size);
    if (!record_check(&job->sandbox->recording.record, &error)) {
        sandbox_fail(job->sandbox, &error);
        return;
    }
    if (job->kind->is_transfer && !job->stopped)
        job_renew_deadline(job);
    buffer_append(&bytes, data, size);
    process_write(&job->process->input, &bytes);
}

bool job_is_behind(const struct job *job, unsigned stream)
{
    return job->options.listener->is_behind(job, stream);
}

void job_on_output(struct job *job, unsigned stream, const char *data, size_t size)
{
    struct sandbox *sandbox = job->sandbox;
    uint64_t used =
        job->earlier_output + job->streams[STREAM_STDOUT].size + job->streams[STREAM_STDERR].size;
    size_t allowed = MIN(size, job->options.max_output - used);
    digest_add(&job->streams[stream], data, allowed);
    leak_scan_search(sandbox, &job->process->outputs[stream - STREAM_STDOUT].match_state,
                     stream == STREAM_STDOUT ? job->kind->output_name : "its error output", data,
                     allowed);
    if (sandbox->withheld)
        return;
    if (allowed > 0)
        job->options.listener->on_output(job, stream, data, allowed);
    job->is_over_max_output |= allowed < size;
    if (allowed < size)
        job_stop(job, STATUS_OUTPUT_LIMIT);
    else if (job->kind->is_transfer && !job->stopped)
        job_renew_deadline(job);
}

/* What has been taken from a queue stays in memory until all of it has. */
static size_t held_by(const struct buffer *queue)
{
    return queue->start + queue->size;
}

bool jobs_are_full(const struct jobs *jobs, size_t unsent)
{
    uint64_t bytes = unsent;
    for (const struct job *job = jobs->list; job; job = job->next) {
        bytes += job->payload.size + job->request_size;
        for (size_t i = 0; i < FORMS; i++)
            bytes += job->result.forms[i].size;
    }
    for (const struct process *process = jobs->processes; process; process = process->next)
        bytes += held_by(&process->input.queue) + held_by(&process->requests.queue);
    return bytes > MAX_BACKLOG;
}

bool job_is_backlogged(const struct job *job)
{
    const struct job_options *options = &job->options;
    return !options->one_shot &&
           jobs_are_full(&job->sandbox->jobs, options->listener->count_unsent(options->owner));
}

static void keep_input_copy(struct job *job)
{
    struct record *record = job->input_copy.record;
    json_t *about = must(json_pack(
        "{s:s, s:b, s:o*}", "role", "stdin", "cut", job->streams[STREAM_STDIN].size > COPY_LIMIT,
        "job", job->options.one_shot ? NULL : json_integer((json_int_t)job->number)));
    record_keep(record, attachment_end(&job->input_copy, about));
}

static void record_end(struct job *job, const json_t *answer)
{
    static const char *const copied[] = {"job",    "status",  "exit_code",
                                         "signal", "verdict", "host_verdict"};
    static const char *const streams[] = {"stdin", "stdout", "stderr"};
    json_t *fields = must(json_object());
    for (size_t i = 0; i < COUNT(copied); i++)
        if (json_object_get(answer, copied[i]))
            json_put(fields, copied[i], json_incref(json_object_get(answer, copied[i])));
    for (size_t i = 0; i < COUNT(streams); i++)
        if (job->streams[i].size > 0)
            json_put(fields, streams[i], digest_describe(&job->streams[i]));
    json_object_update_new(fields, json_pack("{s:I, s:O*, s:O}", "run_ms",
                                             (json_int_t)(now_us() - job->began_us) / 1000,
                                             "results", json_object_get(job->notes, "digests"),
                                             "findings", job->findings));
    sandbox_raise(job->sandbox, SOURCE_HOST,
                  field_is(answer, "status", status_name(STATUS_PAUSED)) ? "job.paused" : "job.end",
                  fields);
}

/* Takes over `answer`, which the listener gets only if `answers`. */
static void close_job(struct job *job, json_t *answer, bool answers)
{
    struct jobs *jobs = &job->sandbox->jobs;
    if (job->kind->on_close)
        job->kind->on_close(job);
    if (job->input_copy.record)
        keep_input_copy(job);
    if (job->number && !job->options.one_shot)
        record_end(job, answer);
    job->options.listener->on_end(job, answers ? answer : NULL);
    struct job **place = &jobs->list;
    while (*place != job)
        place = &(*place)->next;
    *place = job->next;
    jobs->count--;
    if (job->process)
        job->process->job = NULL;
    json_decref(answer);
    json_decref(job->options.request);
    json_decref(job->findings);
    json_decref(job->notes);
    buffer_free(&job->payload);
    cell_result_free(&job->result);
    free(job);
}

static json_t *describe(const struct job *job, enum status status)
{
    return must(json_pack("{s:I, s:s, s:s, s:s, s:O}", "job", (json_int_t)job->number, "status",
                          status_name(status), "verdict", judge_verdict(job->findings),
                          "host_verdict", judge_host_verdict(job->findings), "findings",
                          job->findings));
}

void job_refuse(struct job *job, enum problem problem, const char *message)
{
    json_t *answer = describe(job, STATUS_ERROR);
    json_object_update_new(answer, json_pack("{s:s, s:i, s:o}", "type", "refused", "problem",
                                             problem, "message", json_text(message)));
    close_job(job, answer, true);
}

static json_t *explain(const struct job *job, enum status status, const struct frame_exited *exit)
{
    const struct settings *settings = &job->sandbox->config->settings;
    if (status == STATUS_TIMEOUT)
        return json_sprintf("timed out after %g s", (double)job->options.timeout_ms / 1000);
    if (status == STATUS_OUTPUT_LIMIT)
        return json_sprintf("was stopped after %s of output", SIZE_TEXT(job->options.max_output));
    if (status == STATUS_CANCELLED)
        return json_string("was cancelled");
    if (status == STATUS_OUT_OF_MEMORY)
        return json_sprintf("ran out of the sandbox's %s of memory", SIZE_TEXT(settings->memory));
    if (status == STATUS_SIGNALED)
        return json_sprintf("was ended by signal %d", exit->signal);
    return exit->limits & LIMIT_PIDS
               ? json_sprintf("met the sandbox's limit of %d processes", (int)settings->pids)
               : NULL;
}

enum status job_status(const struct job *job, const struct frame_exited *exit)
{
    if (job->stopped)
        return job->stopped;
    if (exit->limits & LIMIT_MEMORY)
        return STATUS_OUT_OF_MEMORY;
    return exit->signal ? STATUS_SIGNALED : STATUS_EXITED;
}

void job_finish(struct job *job, const struct part_done *done)
{
    if (!job->options.one_shot)
        findings_settle(job->sandbox);
    if (job->sandbox->failed)
        return;
    struct frame_exited exit = job->process ? job->process->exit : (struct frame_exited){0};
    if (done)
        exit = (struct frame_exited){(uint8_t)done->code, (uint8_t)(done->signal & 0x7f)};
    exit.limits |= exit.code || exit.signal ? job->limits : 0;
    job->exit = exit;
    enum status status = job_status(job, &exit);
    json_t *answer = describe(job, status);
    json_object_update_new(answer,
                           json_pack("{s:o?, s:o?, s:o*}", "exit_code",
                                     status == STATUS_EXITED ? json_integer(exit.code) : NULL,
                                     "signal", exit.signal ? json_integer(exit.signal) : NULL,
                                     "detail", explain(job, status, &exit)));
    if (job->kind->on_finish)
        job->kind->on_finish(job, done, answer);
    close_job(job, answer, true);
}

void job_on_part(struct job *job, const struct part *part, const char *data)
{
    job->part_bytes += part->size;
    job->part_count += part->kind != PART_ENTRY;
    if (part->kind == PART_DONE && !job->options.one_shot)
        job_finish(job, &part->done);
    else if (job->part_bytes > RESULTS_MAX_BYTES || job->part_count > RESULTS_MAX_PARTS)
        job->process->parts_cut_short = true;
    else if (job->kind->on_part)
        job->kind->on_part(job, part, data);
}

/* Interrupts the job, then kills it, and at last gives up on its guest. */
static void escalate(struct job *job)
{
    bool one_shot = job->options.one_shot;
    struct error error;
    if (job->kind->interruptible && !one_shot && job->attempts < INTERRUPTS) {
        process_signal(job->process, SIGINT);
        job->deadline = now_ms() + 1000 * (int64_t)++job->attempts;
    } else if (job->attempts <= INTERRUPTS) {
        process_kill(job->process);
        job->attempts = INTERRUPTS + 1;
        job->deadline = now_ms() + (one_shot ? ONE_SHOT_KILL_MS : KILL_MS);
    } else if (one_shot) {
        job_refuse(job, PROBLEM_LATE,
                   job->process->exited ? "the guest did not end the task's output in time"
                                        : "the guest did not end the task in time");
    } else {
        error_set(&error, ERROR_GUEST, 0, "the guest did not end a job in time");
        sandbox_fail(job->sandbox, &error);
    }
}

void job_stop(struct job *job, enum status why)
{
    if (!job->process) {
        close_job(job, describe(job, why), true);
    } else if (!job->stopped) {
        job->stopped = why;
        job->attempts = 0;
        job->process->held = false;
        escalate(job);
    }
}

static void enforce_deadline(struct job *job)
{
    /* A one-shot job that has exited cannot time out any more. Only its output is still due. */
    if (job->options.one_shot && job->process->exited && !job->is_draining) {
        job->is_draining = true;
        job->attempts = INTERRUPTS + 1;
        job->deadline = job->stopped ? now_ms() + ONE_SHOT_KILL_MS : sandbox_deadline(job->sandbox);
    }
    if (now_ms() < job->deadline)
        return;
    if (job->attempts)
        escalate(job);
    else
        job_stop(job, STATUS_TIMEOUT);
}

int64_t jobs_advance(struct sandbox *sandbox)
{
    ports_advance(sandbox);
    int64_t deadline = processes_advance(sandbox);
    cells_advance(sandbox);
    for (struct job *job = sandbox->jobs.list, *next; job; job = next) {
        next = job->next;
        if (job->process)
            enforce_deadline(job);
    }
    for (const struct job *job = sandbox->jobs.list; job; job = job->next)
        deadline = MIN(deadline, job->deadline);
    return deadline;
}

bool jobs_wait(struct sandbox *sandbox, int64_t deadline, struct error *error)
{
    processes_pace(sandbox);
    return sandbox_step(sandbox, deadline, error);
}

void jobs_abandon(struct sandbox *sandbox, bool whole)
{
    struct job *job = sandbox->jobs.list;
    if (job && !job->options.one_shot)
        findings_settle(sandbox);
    for (struct job *next; job; job = next) {
        next = job->next;
        json_t *answer = describe(job, sandbox->is_saved && job_outlasts_pause(job) ? STATUS_PAUSED
                                       : sandbox->withheld                          ? STATUS_STOPPED
                                                           : STATUS_CANCELLED);
        if (!whole && field_is(answer, "verdict", "clean"))
            json_put(answer, "verdict", json_string(judge_verdict(NULL)));
        if (!sandbox->withheld)
            cell_publish(job);
        close_job(job, answer, false);
    }
}

void jobs_free(struct jobs *jobs)
{
    for (struct process *process; (process = jobs->processes);) {
        jobs->processes = process->next;
        process_free(process);
    }
    contexts_free(jobs);
    *jobs = (struct jobs){0};
}

void answer_failure(json_t *answer, int number, const char *format, ...)
{
    static const struct {
        int number;
        enum problem problem;
    } problems[] = {
        {ENOENT, PROBLEM_NOT_FOUND}, {EEXIST, PROBLEM_EXISTS},   {EACCES, PROBLEM_FORBIDDEN},
        {EPERM, PROBLEM_FORBIDDEN},  {EROFS, PROBLEM_FORBIDDEN}, {ENOSPC, PROBLEM_NO_SPACE},
        {EAGAIN, PROBLEM_BUSY},      {ENOMEM, PROBLEM_BUSY},     {E2BIG, PROBLEM_TOO_LARGE}};
    enum problem problem = PROBLEM_INVALID;
    for (size_t i = 0; i < COUNT(problems); i++)
        problem = problems[i].number == number ? problems[i].problem : problem;
    char what[700], message[1000];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(what, sizeof what, format, arguments);
    va_end(arguments);
    snprintf(
        message, sizeof message, "%s: %s%s", what,
        number == ENXIO       ? "It is not a regular file"
        : number == E2BIG     ? "It is too large"
        : number == EOVERFLOW ? "Changes were lost, since too many were waiting: watch it again"
                              : strerror(number),
        problem == PROBLEM_FORBIDDEN ? "; the task can write in /task, /home/task and /tmp" : "");
    json_object_update_new(answer, json_pack("{s:s, s:s, s:n, s:i, s:o}", "type", "refused",
                                             "status", status_name(STATUS_ERROR), "exit_code",
                                             "problem", problem, "message", json_text(message)));
}

static char *resolve_path(const char *given, const char *home, const char *folder)
{
    bool from_home = given[0] == '~' && (!given[1] || given[1] == '/');
    autofree char *rest = text_copy(given + from_home, SIZE_MAX);
    char *path = must(malloc(strlen(given) + sizeof "/home/task/"));
    char *end = stpcpy(path, from_home ? home : *given == '/' ? "" : folder);
    for (char *state, *part = strtok_r(rest, "/", &state); part; part = strtok_r(NULL, "/", &state))
        if (strcmp(part, ".") != 0)
            end = stpcpy(stpcpy(end, "/"), part);
    if (end == path)
        stpcpy(end, "/");
    return path;
}

char *guest_path(const struct sandbox *sandbox, const char *given)
{
    return sandbox->config->program.served ? resolve_path(given, "/home/user", "/home/user")
                                           : resolve_path(given, "/home/task", "/task");
}

char *job_path(const struct job *job, const char *given)
{
    return job->sandbox->config->program.served && is_root(job)
               ? resolve_path(given, "/root", "/root")
               : guest_path(job->sandbox, given);
}
