#include "guest/builtins/builtin.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/buffer.h"
#include "base/file/io.h"
#include "guest/builtins/file_operations.h"
#include "guest/builtins/usage.h"
#include "guest/builtins/watch.h"
#include "guest/execution/launch.h"
#include "guest/execution/terminal.h"
#include "proto/frame.h"

void builtin_send(enum part_kind kind, const void *data, size_t size)
{
    autobuffer struct buffer part = {0};
    buffer_append(&part, &(struct part_header){kind, (uint32_t)size}, sizeof(struct part_header));
    buffer_append(&part, data, size);
    io_write_all(STREAM_RESULTS, buffer_data(&part), part.size);
}

static _Noreturn void execute(char **words, bool as_shell, int report)
{
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    terminal_take_control();
    if (as_shell)
        launch_execute(words, false);
    execvp(words[0], words);
    /* Clients ask for bash, whatever the image has. */
    if (errno == ENOENT && strcmp(words[0], "/bin/bash") == 0) {
        words[0] = "/bin/sh";
        execv(words[0], words);
    }
    io_write_all(report, &(int){errno}, sizeof(int));
    _exit(EXIT_FAILURE);
}

/* Returns the child's pid once its exec has succeeded, or -1 with errno. */
static pid_t start(char **words, bool as_shell)
{
    int ends[2], failure;
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    autoclose int outcome = ends[0];
    pid_t pid = fork();
    if (pid == 0)
        execute(words, as_shell, ends[1]);
    close_fd(&ends[1]);
    if (pid < 0 || !io_read_all(outcome, &failure, sizeof failure))
        return pid;
    errno = failure;
    return -1;
}

/* An execution ends with its first process, so this process lives as long as any descendant does.
 * It blocks all signals, because those sent to the group are meant for the descendants. */
static bool supervise(char **operands, bool as_shell)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    if (chdir(operands[0]) < 0 || prctl(PR_SET_CHILD_SUBREAPER, 1) < 0)
        return false;
    int32_t command = start(operands + 1, as_shell);
    if (command < 0)
        return false;
    builtin_send(PART_STARTED, &command, sizeof command);
    close_range(STDIN_FILENO, STDERR_FILENO, 0);

    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, __WALL)) > 0;) {
        if (pid != command)
            continue;
        const struct part_done done = {WIFEXITED(status) ? WEXITSTATUS(status) : 0,
                                       WIFSIGNALED(status) ? WTERMSIG(status) : 0};
        builtin_send(PART_DONE, &done, sizeof done);
        command = 0;
    }
    _exit(EXIT_SUCCESS);
}

static bool run(char **operands)
{
    return supervise(operands, false);
}

static bool exec(char **operands)
{
    return supervise(operands, true);
}

static const struct {
    const char *verb;
    bool (*perform)(char **operands);
} builtins[] = {
    {"run", run},
    {"exec", exec},
    {"pack", file_pack},
    {"unpack", file_unpack},
    {"read", file_read},
    {"write", file_write},
    {"stat", file_stat},
    {"mkdir", file_mkdir},
    {"list", file_list},
    {"remove", file_remove},
    {"move", file_move},
    {"watch", watch_folder},
    {"usage", usage_measure},
    {"which", file_which},
};

void builtin_main(char **words)
{
    struct part_done done = {.failure = ENOSYS};
    close(STREAM_REQUEST);
    close_range(STREAM_COUNT, ~0U, 0);
    fcntl(STREAM_RESULTS, F_SETFD, FD_CLOEXEC);
    prctl(PR_SET_NAME, "mvbox-builtin");
    for (size_t i = 0; i < COUNT(builtins); i++)
        if (strcmp(words[0], builtins[i].verb) == 0)
            done.failure = builtins[i].perform(words + 1) ? 0 : errno;
    builtin_send(PART_DONE, &done, sizeof done);
    _exit(EXIT_SUCCESS);
}
