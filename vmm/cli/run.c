/* mvbox run: one task, from the command line to the exit status. */
#include "cli/run.h"

#include <fcntl.h>
#include <string.h>

#include "base/file/io.h"
#include "base/text.h"
#include "broker/result/explain.h"
#include "broker/result/result_json.h"
#include "cli/commands.h"
#include "proto/request.h"

static bool read_program(struct options *options, struct error *error)
{
    static struct buffer code;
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
    if (program->terminal)
        return misused(error, "a cell has no terminal: drop --tty, or give -- python3");

    bool from_input = strcmp(path, "-") == 0;
    autoclose int fd = from_input ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || !buffer_read_file(&code, fd, REQUEST_MAX_SIZE))
        return fail_errno_as(error, ERROR_INPUT, "cannot read the --code file '%s'", path);
    program->code = &code;
    program->cell_name = from_input ? "cell.py" : basename(path);
    return true;
}

bool run_parse(struct options *options, const struct command *command, char **words,
               struct error *error)
{
    bool valid = options_parse(options, command, words, error);
    if (options->help)
        command_show_help(command);
    return valid && !options->help && read_program(options, error);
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
    autobuffer struct buffer text = {0};
    capture_format_values(capture, &text);
    return io_write_all(STDOUT_FILENO, buffer_data(&text), text.size) || errno == EPIPE ||
           fail_errno_as(error, ERROR_OUTPUT, "cannot write the cell's value");
}

void run_explain(const struct sandbox *sandbox)
{
    const struct job_outcome outcome = outcome_of(sandbox);
    json_auto_t *lines = explain_outcome(&outcome, isatty(STDERR_FILENO));
    if (sandbox->ending.status != STATUS_CANCELLED)
        vm_show_log(buffer_data(&sandbox->ending.kernel_log), sandbox->ending.kernel_log.size);
    explain_show(lines);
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
        log_line("%s", error.message);
    }
    if (!options->json && poll(&(struct pollfd){STDERR_FILENO, POLLOUT, 0}, 1, 1000) == 1)
        run_explain(sandbox);
}

int command_run(const struct command *command, char **words)
{
    static struct options options;
    static struct supervisor supervisor;
    static struct task task;
    static struct terminal terminal;
    struct error error;

    bool valid = run_parse(&options, command, words, &error);
    if (options.help)
        return EXIT_SUCCESS;
    struct sandbox_config *config = &options.config;
    const struct foreground_streams streams = {
        STDIN_FILENO,
        {options.json ? -1 : foreground_reopen(STDOUT_FILENO),
         options.json ? -1 : foreground_reopen(STDERR_FILENO)},
        config->program.terminal ? &terminal : NULL};

    if (valid && supervisor_open(&supervisor, &error) &&
        (!streams.terminal || terminal_open(&terminal, &supervisor.loop, !options.json, &error))) {
        task.sandbox.exits_next = !config->wants_result && !config->program.code;
        task_run(&task, &supervisor, config, streams, -1);
        terminal_close(&terminal);
        supervisor_close(&supervisor);
    } else {
        sandbox_end_in_error(&task.sandbox, &error);
    }
    report(&task, &options);
    int status = task_exit_status(&task);
    task_free(&task);
    return status;
}
