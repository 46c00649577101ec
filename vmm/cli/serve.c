/* mvbox serve is a program of its own, since it loads libraries that would slow every other start.
 */
#include "base/text.h"
#include "cli/commands.h"
#include "vm/supervisor.h"

int command_serve(char **arguments)
{
    struct supervisor supervisor;
    struct error error;
    if (supervisor_open(&supervisor, &error)) {
        supervisor_close(&supervisor);
        char *path = (char *)SUPERVISOR_PATH(&supervisor, "libexec/mvbox/mvbox-serve");
        arguments[-1] = path; /* in place of the word "serve" */
        execv(path, arguments - 1);
        error_set(&error, ERROR_HOST, errno, "mvbox is not whole; run 'make': cannot start %s",
                  path);
    }
    say("%s", error.message);
    return EXIT_ERROR;
}
