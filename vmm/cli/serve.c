/* mvbox serve is a program of its own, because its libraries would slow every other start. */
#include "cli/commands.h"
#include "vm/supervisor.h"

int command_serve(const struct command *command, char **words)
{
    struct supervisor supervisor;
    struct error error;
    (void)command;
    if (!supervisor_open(&supervisor, &error))
        return command_fail(&error);
    supervisor_close(&supervisor);
    const char *path = SUPERVISOR_PATH(&supervisor, "libexec/mvbox/mvbox-serve");
    autobuffer struct buffer argv = {0};
    buffer_append(&argv, &path, sizeof path);
    do
        buffer_append(&argv, words, sizeof *words);
    while (*words++);
    execv(path, (char **)buffer_data(&argv));
    error_set(&error, ERROR_HOST, errno, "mvbox is not whole; run 'make': cannot start %s", path);
    return command_fail(&error);
}
