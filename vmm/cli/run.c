/* mvbox run: one task, from the command line to the exit status. */
#include "cli/run.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <string.h>

#include "base/file/io.h"
#include "base/text.h"
#include "broker/result_json.h"
#include "cli/commands.h"
#include "cli/verdict.h"
#include "proto/request.h"
#include "vm/layers.h"

#define MAX_REFUSALS_SHOWN 10

static bool read_cell(struct options *options, struct buffer *code, struct error *error)
{
    struct program *program = &options->config.program;
    const char *path = options->code_file;
    static char *const of_the_image[] = {NULL};
    if (!path && !program->command)
        program->command = of_the_image;
    if (path && program->command)
        return fail_as(error, ERROR_USAGE, "give either --code or a command, not both ('%s')",
                       program->command[0]);
    if (!path)
        return true;

    bool from_input = strcmp(path, "-") == 0;
    autoclose int fd = from_input ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || !buffer_read_file(code, fd, REQUEST_MAX_SIZE))
        return fail_errno_as(error, ERROR_INPUT, "cannot read the --code file '%s'", path);
    program->code = code;
    program->cell_name = from_input ? "cell.py" : basename(path);
    return true;
}

/* A broker that has a helper may be confined, and then cannot open the file itself. */
static bool write_result_file(const char *path, struct sandbox *sandbox, struct error *error)
{
    struct helper_call call = {0};
    if (sandbox->helper.pid && !helper_ask(sandbox, HELPER_OPEN_RESULT, &call, error))
        return false;
    autoclose int fd =
        call.fd_count ? call.fds[0] : open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    return (fd >= 0 && json_write_line(fd, result_describe(sandbox))) ||
           fail_errno_as(error, ERROR_OUTPUT, "cannot write the --result file '%s'", path);
}

static bool print_values(const struct capture *capture, struct error *error)
{
    for (size_t i = 0; i < capture->result_count; i++) {
        const struct buffer *text = &capture->results[i].forms[FORM_TEXT];
        if (!capture->results[i].is_figure &&
            (!io_write_all(STDOUT_FILENO, buffer_data(text), text->size) ||
             !io_write_all(STDOUT_FILENO, "\n", 1)))
            return errno == EPIPE ||
                   fail_errno_as(error, ERROR_OUTPUT, "cannot write the cell's value");
    }
    return true;
}

static void explain_files(const struct outputs *outputs)
{
    size_t refused = 0;
    for (size_t i = 0; i < outputs->count; i++) {
        const struct returned_file *file = &outputs->files[i];
        if (file->refused && refused++ < MAX_REFUSALS_SHOWN)
            say("'%.200s' was not returned: %s", file->path, refusal_text(file->refusal));
    }
    if (refused > MAX_REFUSALS_SHOWN)
        say("%zu more files were not returned; --json lists them", refused - MAX_REFUSALS_SHOWN);
}

static void explain_dropped_files(const json_t *paths)
{
    size_t count = json_array_size(paths);
    for (size_t i = 0; i < MIN(count, MAX_REFUSALS_SHOWN); i++)
        say("'%.200s' was dropped: give --out DIR to receive it",
            json_string_value(json_array_get(paths, i)));
    if (count > MAX_REFUSALS_SHOWN)
        say("more files were dropped");
}

static void explain_limits(const struct sandbox *sandbox, const struct sandbox_config *config)
{
    const struct settings *settings = &config->settings;
    unsigned limits = sandbox->capture.exit.limits;
    if (limits & LIMIT_PIDS)
        say("the task reached its limit of %" PRIu64 " processes (--pids)", settings->pids);
    if (limits & LIMIT_DISK)
        say("the task filled its %s of writable space (--disk)", SIZE_TEXT(settings->disk));
    if (sandbox->capture.results_cut_short)
        say("some of the cell's results were lost: it ended while writing them, or they are over "
            "%s",
            SIZE_TEXT(RESULTS_MAX_BYTES));
    if (sandbox->ending.status == STATUS_OUT_OF_MEMORY)
        say("the task ran out of its %s of memory (--memory)", SIZE_TEXT(settings->memory));
    else if (sandbox->ending.status == STATUS_TIMEOUT)
        say("the task timed out after %g s (--timeout)", (double)config->timeout_ms / 1000);
    else if (sandbox->ending.status == STATUS_OUTPUT_LIMIT)
        say("the task was stopped after %s of output (--max-output)",
            SIZE_TEXT(config->max_output));
}

void run_explain(const struct sandbox *sandbox, const struct sandbox_config *config)
{
    /* The user has chosen emulation, and most hosts delegate no cgroup. */
    for (size_t i = 0; sandbox->started && i < LAYER_COUNT; i++)
        if (sandbox->missing_layers & layers[i].layer & ~(LAYER_HARDWARE | LAYER_CGROUP))
            say("warning: ran without the protection '%s'; see 'mvbox doctor'", layers[i].name);
    explain_files(&sandbox->outputs);
    workspace_explain(sandbox);
    explain_dropped_files(sandbox->capture.dropped_files);
    explain_limits(sandbox, config);
    /* As a shell does, which keeps quiet about a reader that has left. */
    int signal = sandbox->capture.exit.signal;
    if (sandbox->ending.status == STATUS_SIGNALED && signal != SIGPIPE)
        say("the task died of signal %d (%s)", signal, strsignal(signal));
    if (sandbox->ending.status != STATUS_CANCELLED)
        vm_show_log(buffer_data(&sandbox->ending.kernel_log), sandbox->ending.kernel_log.size);
    if (sandbox->ending.has_error && sandbox->ending.status != STATUS_STOPPED)
        say("%s", sandbox->ending.error.message);
    verdict_explain(sandbox, config);
}

static void report(struct task *task, const struct options *options)
{
    struct error error;
    struct sandbox *sandbox = &task->sandbox;
    /* A reader that has been given up on would keep mvbox here for good. */
    if (!options->json && !foreground_is_stuck(&task->foreground, STREAM_STDOUT) &&
        !print_values(&sandbox->capture, &error))
        sandbox_end_in_error(sandbox, &error);
    const char *file = options->config.result_file;
    if (file && !write_result_file(file, sandbox, &error))
        sandbox_end_in_error(sandbox, &error);

    if (options->json && !json_write_line(STDOUT_FILENO, result_describe(sandbox)) &&
        errno != EPIPE) {
        error_set(&error, ERROR_OUTPUT, errno, "cannot write the result");
        sandbox_end_in_error(sandbox, &error);
        say("%s", error.message);
    }
    if (!options->json && poll(&(struct pollfd){STDERR_FILENO, POLLOUT, 0}, 1, 1000) == 1)
        run_explain(sandbox, &options->config);
}

int command_run(const struct command *command, char **words)
{
    static struct options options;
    static struct supervisor supervisor;
    static struct task task;
    static struct buffer code;
    struct error error;

    bool valid = options_parse(&options, command, words, &error);
    if (options.help) {
        command_show_help(command);
        return EXIT_SUCCESS;
    }
    struct sandbox_config *config = &options.config;
    const struct foreground_streams streams = {
        STDIN_FILENO, {options.json ? -1 : STDOUT_FILENO, options.json ? -1 : STDERR_FILENO}};

    if (valid && read_cell(&options, &code, &error) && supervisor_open(&supervisor, &error)) {
        task_run(&task, &supervisor, config, streams, -1);
        supervisor_close(&supervisor);
    } else {
        sandbox_end_in_error(&task.sandbox, &error);
    }
    report(&task, &options);
    int status = task_exit_status(&task);
    task_free(&task);
    return status;
}
