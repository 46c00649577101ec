#include "sandbox/program.h"

#include <string.h>

#include "wire/frame.h"
#include "wire/request.h"

static char *const fixed_variables[] = {
    "PATH=/home/task/.local/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:"
    "/.mvbox/bin",
    "HOME=/home/task",
    "USER=task",
    "LANG=C.UTF-8",
    "PYTHONUNBUFFERED=1",        /* output is live, and is not lost at a timeout */
    "PYTHONDONTWRITEBYTECODE=1", /* no __pycache__ among the returned files */
    "MPLBACKEND=agg",            /* there is no display */
    NULL,
};

static char *const runner[] = {"python3", "/.mvbox/runner.py", NULL};
static char *const none[] = {NULL};

static size_t count_strings(char *const *strings)
{
    size_t count = 0;
    while (strings[count])
        count++;
    return count;
}

static char **make_environment(char *const *extra)
{
    size_t count = COUNT(fixed_variables) - 1;
    char **all = must(calloc(count + count_strings(extra) + 1, sizeof *all));
    memcpy(all, fixed_variables, sizeof fixed_variables);
    for (; *extra; extra++) {
        size_t at = 0, name_size = strcspn(*extra, "=") + 1;
        while (at < count && strncmp(all[at], *extra, name_size) != 0)
            at++;
        all[at] = *extra;
        count += at == count;
    }
    return all;
}

uint32_t program_request(const struct program *program, bool warm, struct buffer *out)
{
    autofree char **environment = make_environment(program->variables ? program->variables : none);
    if (program->command) {
        request_write(out, program->command, environment, NULL, 0);
        return 0;
    }
    if (!warm)
        request_write(out, runner, environment, NULL, 0);
    char *const cell[] = {"cell", (char *)program->cell_name, program->html ? "html" : NULL, NULL};
    request_write(out, cell, environment, buffer_data(program->code), program->code->size);
    return EXECUTE_CELL | (warm ? EXECUTE_PARKED : 0);
}

uint32_t program_preload_request(char *const *modules, struct buffer *out)
{
    size_t count = count_strings(modules);
    autofree char **arguments = must(calloc(count + 2, sizeof *arguments));
    arguments[0] = "preload";
    memcpy(arguments + 1, modules, count * sizeof *modules);
    request_write(out, runner, fixed_variables, NULL, 0);
    request_write(out, arguments, none, NULL, 0);
    return EXECUTE_CELL;
}
