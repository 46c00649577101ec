#include "guest/execution/launch.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "guest/builtins/builtin.h"
#include "guest/execution/terminal.h"
#include "guest/system/system.h"
#include "proto/builtin.h"
#include "proto/request.h"

#define EXIT_CANNOT_RUN 126
#define EXIT_NOT_FOUND 127

/* The agent keeps its own descriptors 0 to 4 open, so `streams` are none of them. */
static bool take_streams(const int streams[STREAM_COUNT], struct error *error)
{
    for (int fd = 0; fd < STREAM_COUNT; fd++)
        if (dup2(streams[fd], fd) < 0)
            return fail_errno(error, "cannot set up the task's streams");
    return close_range(STREAM_COUNT, ~0U, 0) == 0 ||
           fail_errno(error, "cannot close the agent's descriptors");
}

static bool prepare(const int streams[STREAM_COUNT], enum identity identity,
                    struct request *request, struct error *error)
{
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    signal(SIGPIPE, SIG_DFL);
    int listener;
    if (!take_streams(streams, error) || !confine_self(identity, &listener, error))
        return false;
    if (chdir(TASK_FOLDER) < 0 || write(STREAM_RESULTS, &(char){(char)listener}, 1) != 1)
        return fail_errno(error, "cannot enter " TASK_FOLDER);
    /* The agent has read any complaint from the pipe for errors, which a terminal now replaces. */
    if (isatty(STDIN_FILENO))
        dup2(STDIN_FILENO, STDERR_FILENO);
    return request_read(STREAM_REQUEST, request) || fail_errno(error, "cannot read the command");
}

/* The agent keeps STREAM_RESULTS open only for a cell runner or a builtin. */
static bool is_cell(void)
{
    struct pollfd results = {STREAM_RESULTS, POLLOUT, 0};
    return poll(&results, 1, 0) == 1 && !(results.revents & POLLERR);
}

void launch_execute(char **words, bool cell)
{
    execvp(words[0], words);
    bool missing = errno == ENOENT || errno == ENOTDIR;
    if (missing && cell)
        dprintf(STDERR_FILENO, "mvbox: %s needs %s, which this image does not have\n",
                strcmp(words[0], "python3") == 0 ? "--code" : "the cell", words[0]);
    else
        dprintf(STDERR_FILENO, "mvbox: %s: %s\n", words[0],
                missing ? "command not found" : strerror(errno));
    _exit(missing ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN);
}

void launch_main(const int streams[STREAM_COUNT], enum identity identity)
{
    struct request request;
    struct error error;
    if (!prepare(streams, identity, &request, &error)) {
        dprintf(STDERR_FILENO, "mvbox: %s\n", error.message);
        _exit(EXIT_FAILED);
    }
    bool cell = is_cell();
    if (!cell)
        close_range(STREAM_REQUEST, ~0U, 0);

    environ = request.variables;
    if (cell && strcmp(request.arguments[0], BUILTIN) == 0)
        builtin_main(request.arguments + 1);
    char **words = request.arguments;
    if (strcmp(words[0], REQUEST_IN_FOLDER) == 0 && words[1] && words[2]) {
        if (chdir(words[1]) < 0) {
            dprintf(STDERR_FILENO, "mvbox: cannot enter the --workdir '%s': %s\n", words[1],
                    strerror(errno));
            _exit(EXIT_FAILED);
        }
        words += 2;
    }
    terminal_take_control();
    launch_execute(words, cell);
}
