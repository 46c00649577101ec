/* mvbox image build: runs a command as root in a VM, and makes an image of what it leaves. */
#include <fcntl.h>
#include <string.h>

#include "base/text.h"
#include "cli/image.h"
#include "cli/run.h"

#define DEFAULT_TIMEOUT_MS (30 * 60 * 1000)

/* What the command installs must not land in /home/task, which no image keeps. */
static char *const root_variables[] = {"HOME=/root", "USER=root", "PIP_ROOT_USER_ACTION=ignore",
                                       "PIP_NO_CACHE_DIR=1", "DEBIAN_FRONTEND=noninteractive"};

struct build {
    struct errand *errand;
    struct options options;
    struct buffer words, variables; /* of char *, for the options to point into */
    struct task task, trial;
};

static bool mentions(char *const *words, const char *option)
{
    for (; *words && strcmp(*words, "--") != 0; words++)
        if (strncmp(*words, option, strlen(option)) == 0)
            return true;
    return false;
}

/* --from goes the way of --image, so that a policy is a ceiling for it too. */
static bool parse(struct build *build, struct error *error)
{
    const struct errand *errand = build->errand;
    struct options *options = &build->options;
    struct task_plan *plan = &options->plan;
    if (errand->from)
        buffer_append(&build->words, (const char *[]){"--image", errand->from}, 2 * sizeof(char *));
    buffer_append(&build->words, buffer_data(&errand->call.rest), errand->call.rest.size);
    char **words = (char **)buffer_data(&build->words);
    if (!options_parse(options, words, error))
        return false;
    if (options->code_file || options->json || plan->result_file || plan->out)
        return misused(error,
                       "a build takes no --code, --out, --json or --result: it gives an image");
    /* Without the "--", a word of the command such as --quiet may have been taken for ours. */
    char *const *command = plan->program.command;
    if (!command || command == words || strcmp(command[-1], "--") != 0)
        return misused(error, "give -- COMMAND to build with, such as -- pip install polars");
    if (!options->policy_file && !mentions(words, "--timeout"))
        plan->timeout_ms = DEFAULT_TIMEOUT_MS;

    buffer_append(&build->variables, root_variables, sizeof root_variables);
    buffer_append(&build->variables, buffer_data(&options->variables), options->variables.size);
    plan->program.variables = (char **)buffer_data(&build->variables);
    plan->program.builds = plan->program.no_entrypoint = true;
    /* Standard output is for the image's id. */
    plan->input = STDIN_FILENO;
    plan->outputs[0] = plan->outputs[1] = STDERR_FILENO;
    return intent_extend(&plan->intent, "/", error);
}

static bool run(struct errand *errand, struct task *task, const struct task_plan *plan,
                const char *failure, struct error *error)
{
    task_run(task, &errand->supervisor, plan);
    run_explain(task, plan);
    errand->status = task_exit_status(task);
    return errand->status == 0 || fail(error, "no image was made: %s", failure);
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
    struct errand *errand = build->errand;
    const struct task_plan *plan = &build->options.plan;
    const struct image *base = &build->task.blueprint.image;
    json_auto_t *settings = add_preloads(base->settings, errand->preload);
    lseek(plan->changes, 0, SEEK_SET);
    return errand_convert(errand, "derive", plan->settings.image, plan->changes,
                          &(struct image){.fd = base->fd, .settings = settings}, error);
}

/* A module that cannot be imported would cost every cell its snapshot. It is tried as a task will
 * find it: in the new image, without root and without a network. */
static bool try_preloads(struct build *build, struct error *error)
{
    struct errand *errand = build->errand;
    const struct task_plan *built = &build->options.plan;
    char path[PATH_MAX + sizeof DRAFT_IMAGE];
    snprintf(path, sizeof path, "%s/" DRAFT_IMAGE, errand->draft.path);
    autofree char *modules = must(json_dumps(errand->preload, 0));
    char *const command[] = {
        "python3", "-c", "import json, sys\nfor name in json.loads(sys.argv[1]): __import__(name)",
        modules, NULL};
    struct task_plan plan = {.settings = built->settings,
                             .program = {command, .no_entrypoint = true},
                             .grants = no_grants,
                             .record = built->record,
                             .timeout_ms = built->timeout_ms,
                             .max_output = built->max_output,
                             .input = -1,
                             .outputs = {STDERR_FILENO, STDERR_FILENO}};
    plan.settings.image = path;
    plan.settings.accel = build->task.blueprint.settings.accel;
    plan.settings.cold = true;
    progress_step(&errand->progress, "importing the modules to preload");
    return run(errand, &build->trial, &plan, "a module of --preload cannot be imported", error);
}

bool image_build(struct errand *errand, struct error *error)
{
    static struct build build;
    struct task_plan *plan = &build.options.plan;
    const char *name = errand->call.operands[0];
    build.errand = errand;
    if (!parse(&build, error) || !errand_check_mkfs(error) || !errand_begin(errand, name, error))
        return false;
    autoclose int changes =
        openat(errand->draft.folder, "changes", O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (changes < 0)
        return fail_errno(error, "cannot write to the store of images");
    plan->changes = changes;
    progress_step(&errand->progress, "running %s in %s", *plan->program.command,
                  plan->settings.image);
    return run(errand, &build.task, plan, "the command did not succeed", error) &&
           derive(&build, error) && (!errand->preload || try_preloads(&build, error)) &&
           errand_publish(errand, name, error);
}
