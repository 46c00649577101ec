#include "config/program.h"

#include <string.h>

#include "proto/request.h"

#define PATH_BEFORE "PATH=/home/task/.local/bin:"
#define PATH_AFTER ":/.mvbox/bin"

static char *const fixed_variables[] = {
    (PATH_BEFORE "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin" PATH_AFTER),
    "HOME=/home/task",
    "USER=task",
    "LANG=C.UTF-8",
    "PYTHONUNBUFFERED=1",        /* output is live, and is not lost at a timeout */
    "PYTHONDONTWRITEBYTECODE=1", /* no __pycache__ among the returned files */
    "MPLBACKEND=agg",            /* there is no display */
    NULL,
};

static const struct language languages[] = {
    {"python", "py", "py", {"python3", "/.mvbox/start.py"}},
    {"bash", "sh", "sh", {"bash", "/.mvbox/runner.bash"}},
    {"javascript", "js", "js", {"node", "/.mvbox/runner.js"}},
    {"typescript", "ts", "ts", {"node", "/.mvbox/runner.js"}},
};

const struct language *const language_python = &languages[0];

const struct language *language_find(const char *name)
{
    for (const struct language *it = languages; it < languages + COUNT(languages); it++)
        if (strcasecmp(name, it->name) == 0 || strcasecmp(name, it->alias) == 0)
            return it;
    return *name ? NULL : language_python;
}

static size_t count_strings(char *const *strings)
{
    size_t count = 0;
    while (strings && strings[count])
        count++;
    return count;
}

static char **join(char *const *first, char *const *second)
{
    size_t count = count_strings(first), more = count_strings(second);
    char **all = must(calloc(count + more + 1, sizeof *all));
    for (size_t i = 0; i < count + more; i++)
        all[i] = i < count ? first[i] : second[i - count];
    return all;
}

struct environment {
    char **variables;
    char *path;
};

static void free_environment(struct environment *environment)
{
    free(environment->variables);
    free(environment->path);
}

static bool sets(const char *variable, const char *name)
{
    return strncmp(variable, name, strcspn(name, "=") + 1) == 0;
}

static void set_variable(char **all, char *variable)
{
    while (*all && !sets(*all, variable))
        all++;
    *all = variable;
}

/* An image may add variables, but not change HOME or USER: the task is the same user in every
 * image. An image's PATH is extended with the task's own programs and mvbox-call. */
static struct environment make_environment(const struct program *program, const struct image *image)
{
    char *const *extra = program->variables;
    size_t room =
        COUNT(fixed_variables) + count_strings(image->variables) + count_strings(extra) + 1;
    struct environment made = {must(calloc(room, sizeof(char *)))};
    memcpy(made.variables, fixed_variables, sizeof fixed_variables);
    for (char **own = image->variables; own && *own; own++) {
        if (sets(*own, "PATH=")) {
            free(made.path);
            if (asprintf(&made.path, PATH_BEFORE "%s" PATH_AFTER, *own + strlen("PATH=")) < 0)
                abort();
            set_variable(made.variables, made.path);
        } else if (!sets(*own, "HOME=") && !sets(*own, "USER=")) {
            set_variable(made.variables, *own);
        }
    }
    if (program->served) {
        set_variable(made.variables, "HOME=/home/user");
        set_variable(made.variables, "USER=user");
    }
    /* The worker's filter decides what the terminal can do, whichever one the user has. */
    if (program->terminal)
        set_variable(made.variables, "TERM=xterm-256color");
    if (program_is_root(program))
        set_variable(made.variables, "USER=root");
    /* What root leaves in a home must not be in the user's way. */
    if (program_is_root(program) && program->served)
        set_variable(made.variables, "HOME=/root");
    for (; extra && *extra; extra++)
        set_variable(made.variables, *extra);
    return made;
}

char **program_words(const struct program *program, const struct image *image)
{
    if (program->no_entrypoint)
        return join(program->command, NULL);
    return join(image->entrypoint, *program->command ? program->command : image->command);
}

const char *program_folder(const char *workdir)
{
    return workdir && strcmp(workdir, "image") == 0 ? IMAGE_WORKDIR : workdir ?: "";
}

bool program_check(const struct program *program, const struct image *image, struct error *error)
{
    autofree char **words = program->command ? program_words(program, image) : NULL;
    return !words || *words || misused(error, "nothing to run: give -- COMMAND, or --code FILE");
}

void program_request(const struct program *program, const struct image *image, const char *folder,
                     struct buffer *out)
{
    struct environment environment = make_environment(program, image);
    autofree char **words = program_words(program, image);
    autofree char **all =
        join(folder ? (char *[]){REQUEST_IN_FOLDER, (char *)folder, NULL} : NULL, words);
    request_write(out, all, environment.variables, NULL, 0);
    free_environment(&environment);
}

void program_runner_request(const struct program *program, const struct image *image,
                            char *const *runner, char *const *arguments, struct buffer *out)
{
    struct environment environment = make_environment(program, image);
    if (runner)
        request_write(out, runner, environment.variables, NULL, 0);
    request_write(out, arguments, environment.variables, NULL, 0);
    free_environment(&environment);
}

void program_preload_request(const struct image *image, struct buffer *out)
{
    autofree char **arguments = join((char *[]){"preload", NULL}, image->preload);
    program_runner_request(&(struct program){0}, image, language_python->runner, arguments, out);
}

char **variables_join(char *const *first, json_t *object)
{
    json_t *value;
    size_t count = 0, size = 0;
    const char *name;
    while (first && first[count])
        count++;
    json_object_foreach (object, name, value)
        size += strlen(name) + json_string_length(value) + sizeof "=";
    size_t slots = count + json_object_size(object) + 1;
    char **list = must(calloc(1, slots * sizeof *list + size));
    for (size_t i = 0; i < count; i++)
        list[i] = first[i];
    char *text = (char *)(list + slots);
    json_object_foreach (object, name, value) {
        list[count++] = text;
        text = stpcpy(stpcpy(stpcpy(text, name), "="), field_text(object, name)) + 1;
    }
    return list;
}
