/* mvbox image build: runs a command as root in a VM, and makes an image of what it leaves. */
#include <fcntl.h>
#include <string.h>

#include "base/text.h"
#include "cli/image/image.h"
#include "cli/run.h"

#define DEFAULT_TIMEOUT_MS (30 * 60 * 1000)

/* The command runs as root, with root's home, because no image keeps /home/task. */
static char *const root_variables[] = {"HOME=/root", "USER=root", "PIP_ROOT_USER_ACTION=ignore",
                                       "PIP_NO_CACHE_DIR=1", "DEBIAN_FRONTEND=noninteractive"};

struct build {
    struct image_work *work;
    struct buffer variables; /* of char *, for the config to point into */
    struct task task, trial;
    int changes; /* the layer that the command has made */
};

/* Turns the options of a sandbox into those of a build. */
static bool make_config(struct build *build, struct error *error)
{
    struct options *options = build->work->options;
    struct sandbox_config *config = &options->config;
    if (options->code_file || options->json || config->result_file || config->out)
        return misused(error,
                       "a build takes no --code, --out, --json or --result: it gives an image");
    if (config->workspace.folder)
        return misused(error, "a build takes no --workspace: use --in");
    /* Without the "--", a mistyped NAME or option could become the start of the command. */
    char *const *command = config->program.command;
    if (!command || strcmp(command[-1], "--") != 0)
        return misused(error, "give -- COMMAND to build with, such as -- pip install polars");
    if (!options->policy_file && !settings_find(&options->line.flags, "timeout"))
        config->timeout_ms = DEFAULT_TIMEOUT_MS;

    buffer_append(&build->variables, root_variables, sizeof root_variables);
    buffer_append(&build->variables, buffer_data(&options->variables), options->variables.size);
    config->program.variables = (char **)buffer_data(&build->variables);
    config->program.builds = config->program.no_entrypoint = true;
    config->stays_unconfined = true;
    return intent_extend(&config->intent, "/", error);
}

static bool run(struct build *build, struct task *task, const struct sandbox_config *config,
                const char *failure, struct error *error)
{
    struct image_work *work = build->work;
    /* Standard output is for the image's id. */
    const struct foreground_streams streams = {config->program.builds ? STDIN_FILENO : -1,
                                               {STDERR_FILENO, STDERR_FILENO}};
    task_run(task, &work->supervisor, config, streams, build->changes);
    run_explain(&task->sandbox);
    work->status = task_exit_status(task);
    return work->status == 0 || fail(error, "no image was made: %s", failure);
}

static bool holds(const json_t *list, const json_t *item)
{
    for (size_t i = 0; i < json_array_size(list); i++)
        if (json_equal(json_array_get(list, i), item))
            return true;
    return false;
}

static json_t *add_preloads(const json_t *inherited, json_t *added)
{
    json_t *settings = must(json_deep_copy(inherited)), *module;
    size_t index;
    if (added && !json_object_get(settings, "preload"))
        json_put(settings, "preload", json_pack("{s:[]}", "modules"));
    json_t *modules = json_object_get(json_object_get(settings, "preload"), "modules");
    json_array_foreach (added, index, module)
        if (!holds(modules, module))
            json_array_append(modules, module);
    return settings;
}

static bool derive(struct build *build, struct error *error)
{
    struct image_work *work = build->work;
    const struct sandbox_config *config = &work->options->config;
    const struct image *base = &build->task.sandbox.resources.image;
    json_auto_t *settings = add_preloads(base->settings, work->options->image.preload);
    lseek(build->changes, 0, SEEK_SET);
    return work_convert(work, "derive", config->settings.image, build->changes,
                        &(struct image){.fd = base->fd, .settings = settings}, error);
}

/* A module that fails to import would leave every cell without its snapshot. So the modules are
 * tried as a task finds them: in the new image, without root and without a network. */
static bool try_preloads(struct build *build, struct error *error)
{
    struct image_work *work = build->work;
    const struct sandbox_config *built = &work->options->config;
    char path[PATH_MAX + sizeof DRAFT_IMAGE];
    snprintf(path, sizeof path, "%s/" DRAFT_IMAGE, work->draft.path);
    autofree char *modules = must(json_dumps(work->options->image.preload, 0));
    char *const command[] = {
        "python3", "-c", "import json, sys\nfor name in json.loads(sys.argv[1]): __import__(name)",
        modules, NULL};
    struct sandbox_config config = {.settings = built->settings,
                                    .program = {command, .no_entrypoint = true},
                                    .grants = no_grants,
                                    .record = built->record,
                                    .timeout_ms = built->timeout_ms,
                                    .max_output = built->max_output,
                                    .stays_unconfined = true};
    config.settings.image = path;
    config.settings.accel = build->task.sandbox.resources.settings.accel;
    config.settings.cold = true;
    progress_step(&work->progress, "importing the modules to preload");
    return run(build, &build->trial, &config, "a module of --preload cannot be imported", error);
}

bool image_build(struct image_work *work, struct error *error)
{
    static struct build build;
    struct sandbox_config *config = &work->options->config;
    const char *name = work->options->line.operands[0];
    build.work = work;
    if (!make_config(&build, error) || !work_begin(work, name, error) ||
        !work_check_mkfs(work, error))
        return false;
    autoclose int changes =
        openat(work->draft.folder, "changes", O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (changes < 0)
        return fail_errno(error, "cannot write to the store of images");
    build.changes = changes;
    progress_step(&work->progress, "running %s in %s", *config->program.command,
                  config->settings.image);
    return run(&build, &build.task, config, "the command did not succeed", error) &&
           derive(&build, error) &&
           (!work->options->image.preload || try_preloads(&build, error)) &&
           work_publish(work, name, error);
}
