#include "broker/start/setup.h"

#include <ctype.h>
#include <string.h>

#include "base/text.h"
#include "broker/confine.h"
#include "broker/foreground.h"
#include "broker/jobs/command.h"
#include "broker/sandbox.h"

#define KEPT_OUTPUT (64 * KIB) /* of each stream: its start and its end */
#define MAX_QUOTED 200

static void start_command(struct sandbox *sandbox, struct foreground *foreground)
{
    const struct sandbox_config *config = sandbox->config;
    autobuffer struct buffer variables = {0};
    grants_add_trust_variables(&config->grants, &variables);
    buffer_append(&variables, &(char *){NULL}, sizeof(char *));
    const struct program program = {
        (char *[]){"/bin/sh", "-c", (char *)config->setup, NULL}, .served = config->program.served,
        .grants_root = config->program.grants_root, .variables = (char **)buffer_data(&variables),
        .no_entrypoint = true};
    foreground->options.timeout_ms = config->setup_timeout_ms;
    command_start_program(sandbox, &program, &foreground->options);
    struct job *job = foreground_pace(foreground);
    if (job)
        process_close_input(&job->process->input);
    sandbox->jobs.last_number = 0; /* the task's jobs are numbered from 1 */
}

/* The setup has seen nothing private, so the record can keep its output. */
static void record_end(struct sandbox *sandbox, const struct foreground *foreground, int64_t run_ms)
{
    static const char *const names[] = {"setup-stdout", "setup-stderr"};
    const struct capture *capture = foreground->capture;
    for (size_t i = 0; i < COUNT(names); i++)
        if (capture->copies[i].size > 0)
            record_attach(&sandbox->recording.record, names[i], json_pack("{s:s}", "role", "setup"),
                          buffer_data(&capture->copies[i]), capture->copies[i].size);
    sandbox_raise(sandbox, SOURCE_HOST, "setup.end",
                  json_pack("{s:s, s:O?, s:I}", "status", status_name(foreground->status),
                            "exit_code", json_object_get(foreground->answer, "exit_code"), "run_ms",
                            (json_int_t)run_ms));
}

/* Appends the start of the last line that is not blank. */
static void quote_last_line(struct buffer *out, const struct buffer *output)
{
    const char *text = buffer_data(output);
    size_t end = output->size;
    while (end > 0 && isspace((uint8_t)text[end - 1]))
        end--;
    const char *newline = memrchr(text, '\n', end), *line = newline ? newline + 1 : text;
    text_escape(out, line, MIN((size_t)(text + end - line), MAX_QUOTED));
}

static bool check_success(const struct foreground *foreground, struct error *error)
{
    const struct capture *capture = foreground->capture;
    if (foreground->status == STATUS_TIMEOUT)
        return fail_as(error, ERROR_SETUP, "the setup %s: raise --setup-timeout",
                       field_text(foreground->answer, "detail"));
    if (foreground->status != STATUS_EXITED)
        return fail_as(error, ERROR_SETUP, "the setup %s",
                       field_text(foreground->answer, "detail"));
    autobuffer struct buffer line = {0};
    quote_last_line(&line, &capture->copies[capture->copies[1].size > 0]);
    return capture->exit.code == 0 ||
           fail_as(error, ERROR_SETUP, "the setup failed with status %d%s%.*s", capture->exit.code,
                   line.size ? ": " : "", (int)line.size, buffer_data(&line));
}

/* The agent reports a command's end only when all of its processes are gone. The requests that they
 * left are decided before the hosts close, so that none counts as an attempt of the task's. */
static bool run_command(struct sandbox *sandbox, struct error *error)
{
    __attribute__((cleanup(capture_free))) struct capture capture = {.clip = KEPT_OUTPUT};
    __attribute__((cleanup(foreground_close))) struct foreground foreground;
    int64_t began = now_ms();
    foreground_open(&foreground, sandbox, NO_STREAMS, &capture, 0);
    start_command(sandbox, &foreground);
    if (!foreground_wait(&foreground, error))
        return false;
    egress_settle(&sandbox->egress);
    if (!narrowing_end_setup(sandbox, error))
        return false;
    record_end(sandbox, &foreground, now_ms() - began);
    return check_success(&foreground, error);
}

bool setup_run(struct sandbox *sandbox, struct error *error)
{
    const struct sandbox_config *config = sandbox->config;
    if (!narrowing_is_in_setup(sandbox))
        return true;
    if (!config->stays_unconfined && !broker_confine_for_setup(sandbox, error))
        return false;
    sandbox_raise(sandbox, SOURCE_HOST, "setup.start",
                  json_pack("{s:o}", "command", json_text(config->setup)));

    struct intent intent = config->intent;
    intent.behaviours |= BEHAVIOUR_NETWORK | BEHAVIOUR_PROGRAMS | BEHAVIOUR_PACKAGES;
    sandbox->judge.intent = &intent;
    sandbox->judge.in_setup = true;
    bool succeeded = run_command(sandbox, error);
    /* After a failure too, each of the setup's connections is judged as the setup's. */
    if (!succeeded)
        egress_close(&sandbox->egress);
    /* This also renews every budget of events, so the setup cannot use up the task's. */
    findings_settle(sandbox);
    sandbox->judge.intent = &config->intent;
    sandbox->judge.in_setup = false;

    if (succeeded && sandbox->failed)
        *error = sandbox->error;
    return succeeded && !sandbox->failed;
}
