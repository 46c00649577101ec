#include "broker/jobs/job.h"

#include <signal.h>
#include <stdarg.h>
#include <string.h>

#include "base/text.h"
#include "broker/jobs/account.h"
#include "broker/result_json.h"
#include "proto/builtin.h"

#define MAX_JOBS 256
#define INTERRUPTS 4 /* each is given a second more than the last */
#define KILL_MS 30000

struct job *job_open(struct call *call, const struct job_kind *kind,
                     const struct rpc_message *parcel)
{
    struct keeper *keeper = call->keeper;
    if (keeper->job_count == MAX_JOBS) {
        call_refuse(call, PROBLEM_BUSY, "the sandbox has %d jobs: wait for some", MAX_JOBS);
        return NULL;
    }
    struct job **place = &keeper->jobs;
    while (*place)
        place = &(*place)->next;
    struct job *job = *place = must(malloc(sizeof *job));
    *job = (struct job){NULL,
                        keeper,
                        kind,
                        json_incref(parcel->head),
                        .deadline = NEVER,
                        .findings = must(json_array()),
                        .notes = must(json_object())};
    keeper->job_count++;
    job->request_size = call->conduit.taken - parcel->size;
    buffer_append(&job->payload, parcel->data, parcel->size);
    return call->job = job;
}

static void renew_deadline(struct job *job)
{
    job->deadline = job->timeout_ms == UNLIMITED ? NEVER : now_ms() + (int64_t)job->timeout_ms;
}

void job_begin(struct job *job, json_t *description)
{
    const struct sandbox_config *plan = &job->keeper->plan;
    uint64_t asked = MIN(field_count(job->request, "timeout_ms"), INT64_MAX / 2);
    job->timeout_ms = MIN(plan->timeout_ms, asked ? asked : UNLIMITED);
    job->max_output = plan->max_output;
    if (job->kind->is_chore) {
        job->timeout_ms = plan->settings.start_timeout_ms;
        job->max_output = MAX(plan->settings.disk, job->keeper->task.resources.image.size);
    }
    renew_deadline(job);
    job->began_us = now_us();
    job->number = ++job->keeper->last_job;
    for (size_t i = 0; i < COUNT(job->streams); i++)
        digest_begin(&job->streams[i]);

    json_t *names = must(json_array()), *value;
    const char *name;
    json_object_foreach (json_object_get(job->request, "env"), name, value)
        json_push(names, json_text(name));
    json_t *fields = must(json_pack("{s:I, s:s, s:o}", "job", (json_int_t)job->number, "kind",
                                    job->kind->name, "env", names));
    json_object_update_new(fields, must(description));
    events_raise(&job->keeper->task.events, SOURCE_HOST, "job.start", fields);
}

bool job_start_builtin(struct job *job, json_t *words)
{
    json_auto_t *owned = must(words);
    struct keeper *keeper = job->keeper;
    autofree char **arguments = must(calloc(json_array_size(owned) + 2, sizeof *arguments));
    autofree char **variables = process_environment(keeper, json_object_get(job->request, "env"));
    autobuffer struct buffer request = {0};
    struct error error = keeper->task.sandbox.error;
    arguments[0] = BUILTIN;
    for (size_t i = 0; i < json_array_size(owned); i++)
        arguments[i + 1] = (char *)json_string_value(json_array_get(owned, i));
    program_request(&(struct program){arguments, .variables = variables, .no_entrypoint = true},
                    &keeper->task.resources.image, false, &request);
    /* Nothing runs that could not be recorded. */
    job->process = keeper->task.sandbox.failed ? NULL : process_start(keeper, &request, 0, &error);
    if (!job->process) {
        job_refuse(job, error.code == ERROR_BUSY ? PROBLEM_BUSY : PROBLEM_INTERNAL, error.message);
        return false;
    }
    job->process->job = job;
    job->process->held = true;
    feed_end(&job->process->requests);
    return true;
}

void job_tell(struct job *job, json_t *head, const char *data, size_t size)
{
    for (struct call *call = job->keeper->calls; call; call = call->next)
        if (call->job == job)
            rpc_send(&call->conduit, json_incref(head), data, size);
    json_decref(head);
}

static bool has_lagging_call(const struct job *job)
{
    for (const struct call *call = job->keeper->calls; call; call = call->next)
        if (call->job == job && call->conduit.out.size > RPC_FULL)
            return true;
    return false;
}

bool job_is_congested(const struct job *job)
{
    return !job->stopped && has_lagging_call(job);
}

void job_pass_output(struct job *job, unsigned stream, const char *data, size_t size)
{
    uint64_t used = job->streams[STREAM_STDOUT].size + job->streams[STREAM_STDERR].size;
    size_t allowed = MIN(size, job->max_output - used);
    digest_add(&job->streams[stream], data, allowed);
    /* A client that lags must not hold up a job that is to stop. */
    if (allowed > 0 && (!job->stopped || !has_lagging_call(job)))
        job_tell(job, json_pack("{s:s}", "type", stream == STREAM_STDOUT ? "stdout" : "stderr"),
                 data, allowed);
    if (allowed < size)
        job_stop(job, STATUS_OUTPUT_LIMIT);
    else if (job->kind->is_chore && !job->stopped)
        renew_deadline(job);
}

static void record_end(struct job *job, const json_t *answer)
{
    static const char *const copied[] = {"job", "status", "exit_code", "signal", "verdict"};
    static const char *const streams[] = {"stdin", "stdout", "stderr"};
    struct task *task = &job->keeper->task;
    if (job->input_copy.record)
        record_keep(
            &task->recording.record,
            attachment_end(&job->input_copy, json_pack("{s:s, s:b, s:I}", "role", "stdin", "cut",
                                                       job->streams[STREAM_STDIN].size > COPY_LIMIT,
                                                       "job", (json_int_t)job->number)));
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
    events_raise(&task->events, SOURCE_HOST, "job.end", fields);
}

/* Takes over `answer`. Unless `answers`, its calls are left to hear why the sandbox has ended. */
static void close_job(struct job *job, json_t *answer, bool answers)
{
    struct keeper *keeper = job->keeper;
    if (job->number)
        record_end(job, answer);
    for (struct call *call = keeper->calls; call; call = call->next) {
        if (call->job == job && answers)
            call_answer(call, json_incref(answer));
        else if (call->job == job)
            call->job = NULL;
    }
    struct job **place = &keeper->jobs;
    while (*place != job)
        place = &(*place)->next;
    *place = job->next;
    keeper->job_count--;
    if (job->process)
        job->process->job = NULL;
    json_decref(answer);
    json_decref(job->request);
    json_decref(job->findings);
    json_decref(job->notes);
    buffer_free(&job->payload);
    free(job);
}

static json_t *describe(const struct job *job, enum status status)
{
    return must(json_pack("{s:I, s:s, s:s, s:O}", "job", (json_int_t)job->number, "status",
                          status_name(status), "verdict", judge_verdict(job->findings), "findings",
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
    const struct settings *settings = &job->keeper->plan.settings;
    if (status == STATUS_TIMEOUT)
        return json_sprintf("timed out after %g s", (double)job->timeout_ms / 1000);
    if (status == STATUS_OUTPUT_LIMIT)
        return json_sprintf("was stopped after %s of output", SIZE_TEXT(job->max_output));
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

void job_finish(struct job *job, const struct part_done *done)
{
    account_settle(job->keeper);
    if (job->keeper->task.sandbox.failed)
        return;
    struct frame_exited exit = job->process ? job->process->exit : (struct frame_exited){0};
    if (done)
        exit = (struct frame_exited){(uint8_t)done->code, (uint8_t)(done->signal & 0x7f)};
    enum status status = job->stopped                 ? job->stopped
                         : exit.limits & LIMIT_MEMORY ? STATUS_OUT_OF_MEMORY
                         : exit.signal                ? STATUS_SIGNALED
                                                      : STATUS_EXITED;
    json_t *answer = describe(job, status);
    json_object_update_new(answer,
                           json_pack("{s:o?, s:o?, s:o*}", "exit_code",
                                     status == STATUS_EXITED ? json_integer(exit.code) : NULL,
                                     "signal", exit.signal ? json_integer(exit.signal) : NULL,
                                     "detail", explain(job, status, &exit)));
    job->kind->conclude(job, done, answer);
    close_job(job, answer, true);
}

void job_hear(struct job *job, uint32_t kind, const char *data, size_t size)
{
    struct part_done done = {0};
    job->part_bytes += size;
    if (kind == PART_DONE) {
        memcpy(&done, data, MIN(size, sizeof done));
        job_finish(job, &done);
    } else if (job->part_bytes <= RESULTS_MAX_BYTES && ++job->part_count <= RESULTS_MAX_PARTS) {
        job->kind->hear(job, kind, data, size);
    }
}

static void press(struct job *job)
{
    struct error error;
    if (job->kind->interruptible && job->attempts < INTERRUPTS) {
        process_signal(job->process, SIGINT);
        job->deadline = now_ms() + 1000 * (int64_t)++job->attempts;
    } else if (job->attempts <= INTERRUPTS) {
        process_kill(job->process);
        job->attempts = INTERRUPTS + 1;
        job->deadline = now_ms() + KILL_MS;
    } else {
        error_set(&error, ERROR_GUEST, 0, "the guest did not end a job in time");
        sandbox_fail(&job->keeper->task.sandbox, &error);
    }
}

void job_stop(struct job *job, enum status why)
{
    if (!job->process) {
        close_job(job, describe(job, why), true);
    } else if (!job->stopped) {
        job->stopped = why;
        job->process->held = false;
        press(job);
    }
}

void jobs_enforce(struct keeper *keeper)
{
    for (struct job *job = keeper->jobs; job; job = job->next) {
        if (now_ms() < job->deadline || !job->process)
            continue;
        if (job->stopped)
            press(job);
        else
            job_stop(job, STATUS_TIMEOUT);
    }
}

int64_t jobs_deadline(const struct keeper *keeper)
{
    int64_t deadline = NEVER;
    for (const struct job *job = keeper->jobs; job; job = job->next)
        deadline = MIN(deadline, job->deadline);
    return deadline;
}

void jobs_abandon(struct keeper *keeper, bool whole)
{
    const struct sandbox *sandbox = &keeper->task.sandbox;
    bool stopped = sandbox->failed && sandbox->error.code == ERROR_STOPPED;
    if (keeper->jobs)
        account_settle(keeper);
    for (struct job *job = keeper->jobs, *next; job; job = next) {
        next = job->next;
        json_t *answer = describe(job, stopped ? STATUS_STOPPED : STATUS_CANCELLED);
        if (!whole && field_is(answer, "verdict", "clean"))
            json_put(answer, "verdict", json_string(judge_verdict(NULL)));
        close_job(job, answer, false);
    }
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
    snprintf(message, sizeof message, "%s: %s%s", what,
             number == ENXIO   ? "It is not a regular file"
             : number == E2BIG ? "It is too large"
                               : strerror(number),
             problem == PROBLEM_FORBIDDEN ? "; the task can write in /task, /home/task and /tmp"
                                          : "");
    json_object_update_new(answer, json_pack("{s:s, s:s, s:n, s:i, s:o}", "type", "refused",
                                             "status", status_name(STATUS_ERROR), "exit_code",
                                             "problem", problem, "message", json_text(message)));
}

char *guest_path(const char *given)
{
    bool from_home = given[0] == '~' && (!given[1] || given[1] == '/');
    autofree char *rest = text_copy(given + from_home, SIZE_MAX);
    char *path = must(malloc(strlen(given) + sizeof "/home/task/"));
    char *end = stpcpy(path, from_home ? "/home/task" : *given == '/' ? "" : "/task");
    for (char *state, *part = strtok_r(rest, "/", &state); part; part = strtok_r(NULL, "/", &state))
        if (strcmp(part, ".") != 0)
            end = stpcpy(stpcpy(end, "/"), part);
    if (end == path)
        stpcpy(end, "/");
    return path;
}
