/* mvbox exec: one job in a running sandbox. The broker gets this process's standard output and
 * error, and writes to them as the broker of "mvbox run" writes to its own. */
#include <fcntl.h>
#include <string.h>

#include "base/file/io.h"
#include "base/text.h"
#include "cli/call.h"
#include "cli/commands.h"
#include "cli/run.h"

#define READ_SIZE (64 * KIB)

/* Standard input goes through a pipe. If the broker read it, a terminal's job control would not
 * apply, and a second reader could leave the whole sandbox waiting in read(). */
struct relay {
    struct watch input, pipe;
    struct buffer queue;
};

static struct terminal terminal;

static void relay_ready(void *owner, short events)
{
    struct relay *relay = owner;
    struct buffer *queue = &relay->queue;
    ssize_t size = 1;
    (void)events;
    if (queue->size == 0) {
        size = read(STDIN_FILENO, buffer_reserve(queue, READ_SIZE), READ_SIZE);
        queue->size = (size_t)MAX(size, 0);
    }
    if (size > 0) {
        size = write(relay->pipe.fd, buffer_data(queue), queue->size);
        buffer_consume(queue, (size_t)MAX(size, 0));
    }
    relay->input.events = queue->size ? 0 : POLLIN;
    relay->pipe.events = queue->size ? POLLOUT : 0;
    if (size == 0 || (size < 0 && errno != EAGAIN)) {
        watch_release(&relay->input);
        watch_close(&relay->pipe);
    }
}

/* NULL if a word or a variable is not UTF-8. */
static json_t *make_request(const struct options *options)
{
    const struct program *program = &options->config.program;
    bool has_timeout = settings_find(&options->line.flags, "timeout");
    json_auto_t *words = program->command ? must(json_array()) : NULL;
    json_auto_t *variables = must(json_object());
    bool is_text = true;
    for (char *const *word = program->command; word && *word; word++)
        is_text &= json_array_append_new(words, json_string(*word)) == 0;
    char *const *pairs = (char *const *)buffer_data(&options->variables);
    for (size_t i = 0; i < options->variables.size / sizeof *pairs; i++) {
        size_t size = strcspn(pairs[i], "=");
        is_text &=
            json_object_setn_new(variables, pairs[i], size, json_string(pairs[i] + size + 1)) == 0;
    }
    return is_text
               ? json_pack("{s:s, s:O*, s:O, s:s, s:I, s:b, s:I}", "do", "exec", "words", words,
                           "env", variables, "cwd", program_folder(program->workdir), "timeout_ms",
                           has_timeout ? json_count(options->config.timeout_ms) : 0, "result",
                           options->json, "attach", json_count(options->attach))
               : NULL;
}

static bool check_program(const struct options *options, struct error *error)
{
    const struct program *program = &options->config.program;
    if (options->attach)
        return (!program->code && !*program->command) ||
               misused(error, "--attach runs nothing new: drop the command");
    if (program->command && !*program->command)
        return misused(error, "nothing to run: give -- COMMAND, or --code FILE");
    return !program->code || !program->workdir ||
           misused(error, "a sandbox's cells share one working directory: give --workdir to "
                          "'mvbox start', or use %%cd");
}

static json_t *describe_size(void)
{
    return json_pack("{s:i, s:i}", "rows", terminal.size.rows, "columns", terminal.size.columns);
}

static void on_resize(void *owner)
{
    struct remote *remote = owner;
    rpc_send(&remote->stream, json_pack("{s:o}", "terminal", describe_size()), NULL, 0);
}

/* Takes over `request`, which may be NULL. */
static bool call(struct remote *remote, const struct options *options, json_t *request, int input,
                 struct error *error)
{
    const struct program *program = &options->config.program;
    if (program->terminal && request) {
        json_put(request, "terminal", describe_size());
        terminal_begin(&terminal, on_resize, remote);
    }
    const int fds[] = {input, foreground_reopen(STDOUT_FILENO), foreground_reopen(STDERR_FILENO)};
    bool answered =
        remote_request(remote, request, program->code, fds, options->json ? 1 : 3, error) &&
        remote_await(remote, error);
    terminal_close(&terminal);
    return answered;
}

static bool run_job(struct remote *remote, const struct options *options, struct error *error)
{
    static struct relay relay;
    struct loop *loop = &remote->supervisor.loop;
    const struct buffer *code = options->config.program.code;
    if (options->config.program.terminal && !terminal_open(&terminal, loop, !options->json, error))
        return false;
    int ends[2];
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
        return fail_errno(error, "cannot create a pipe");
    autoclose int theirs = ends[0];
    watch_open(&relay.pipe, loop, ends[1], 0, relay_ready, &relay);
    /* The cells of a sandbox share an interpreter, which has no standard input. */
    watch_open(&relay.input, loop, STDIN_FILENO, code ? 0 : POLLIN, relay_ready, &relay);
    return call(remote, options, make_request(options), theirs, error);
}

int command_exec(const struct command *command, char **words)
{
    static struct options options;
    static struct remote remote;
    struct error error;
    bool valid = run_parse(&options, command, words, &error);
    if (options.help)
        return EXIT_SUCCESS;
    if (!valid || !check_program(&options, &error) ||
        !remote_open(&remote, options.line.operands[0], &error) ||
        !run_job(&remote, &options, &error))
        return remote_fail(&remote, &error, options.json);

    supervisor_close(&remote.supervisor);
    const struct rpc_message *values = &remote.answer;
    if (io_write_all(STDOUT_FILENO, values->data, values->size) || errno == EPIPE)
        return remote_report(&remote, options.json);
    error_set(&error, ERROR_OUTPUT, errno, "cannot write the cell's value");
    return command_fail(&error);
}
