/* mvbox mcp. The operator's command line is parsed in the launcher, since that reads the values of
 * secrets. The process that speaks to the client gets only what it needs, and is then confined. */
#include <fcntl.h>
#include <string.h>

#include "base/text.h"
#include "broker/files/outputs.h"
#include "cli/commands.h"
#include "client/confine.h"
#include "mcp/instructions.h"
#include "mcp/mcp.h"

struct arguments {
    const struct command *command;
    char **words;
};

static bool check_files(const struct sandbox_config *config, struct error *error)
{
    if (config->workspace.folder)
        return misused(error, "'mvbox mcp' takes no --workspace: use --in and --out");
    struct outputs outputs;
    bool usable = outputs_open(&outputs, config->out, config->overwrite, error);
    outputs_close(&outputs, true);
    return usable;
}

/* The dry run shows the operator a mistake at once. Otherwise the model would meet it later. */
static json_t *load(void *context, json_t *profiles, struct error *error)
{
    static struct options options;
    const struct arguments *arguments = context;
    bool valid = options_parse(&options, arguments->command, arguments->words, error);
    if (options.help)
        return must(json_pack("{s:b}", "help", true));
    json_t *settings = valid ? options_pack(&options, error) : NULL;
    if (!settings)
        return NULL;
    json_auto_t *launch = must(json_pack("{s:o}", "settings", settings));
    json_auto_t *checked =
        check_files(&options.config, error) ? launcher_dry_run(launch, error) : NULL;
    if (!checked)
        return NULL;
    json_push(profiles, json_pack("{s:O}", "config", launch));
    return must(json_pack(
        "{s:b, s:O*, s:s*, s:I, s:I, s:b, s:o}", "has_secret_files",
        options.config.grants.secret_files != NULL, "folders", options.mcp.folders, "out",
        options.config.out, "max_text", json_count(options.mcp.max_text), "lifetime_ms",
        json_count(options.mcp.lifetime_ms), "reaches_out",
        grants_open_network(&options.config.grants) || options.config.grants.tools, "instructions",
        instructions_write(&options.config, field_text(checked, "description"))));
}

/* Opens the --import-from folders, and confines this process to them. */
static bool confine(struct mcp_settings *settings, json_t *folders, struct error *error)
{
    struct host_folder *sources = must(calloc(json_object_size(folders) + 1, sizeof *sources));
    autofree int *fds = must(calloc(json_object_size(folders) + 1, sizeof *fds));
    settings->sources = sources;
    const char *path;
    json_t *unused;
    json_object_foreach (folders, path, unused) {
        int fd = fds[settings->source_count] = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
        if (fd < 0)
            return fail_errno_as(error, ERROR_INPUT, "cannot use '%s' as an --import-from folder",
                                 path);
        sources[settings->source_count++] = (struct host_folder){fd, must(realpath(path, NULL))};
    }
    return front_end_confine(FRONT_END_STDIO, fds, settings->source_count, error);
}

static bool serve(const struct command *command, struct launcher *launcher,
                  struct supervisor *supervisor, struct error *error)
{
    static struct mcp_settings settings;
    json_auto_t *loaded = launcher_load(launcher, error);
    if (!loaded)
        return false;
    if (json_object_get(loaded, "help")) {
        command_show_help(command);
        return true;
    }
    if (json_is_true(json_object_get(loaded, "has_secret_files")))
        supervisor_ignore_hang_up();
    settings =
        (struct mcp_settings){.out = json_string_value(json_object_get(loaded, "out")),
                              .max_text = field_count(loaded, "max_text"),
                              .lifetime_ms = field_count(loaded, "lifetime_ms"),
                              .reaches_out = json_is_true(json_object_get(loaded, "reaches_out")),
                              .instructions = json_object_get(loaded, "instructions")};
    if (!confine(&settings, json_object_get(loaded, "folders"), error))
        return false;
    mcp_serve(&settings, launcher, &supervisor->loop, &supervisor->cancelled_by);
    return true;
}

int command_mcp(const struct command *command, char **words)
{
    static struct supervisor supervisor;
    struct launcher launcher;
    struct error error;
    if (!supervisor_open(&supervisor, &error) ||
        !launcher_open(&launcher, SUPERVISOR_PATH(&supervisor, "bin/mvbox"), load,
                       &(struct arguments){command, words}, &error))
        return command_fail(&error);
    bool served = serve(command, &launcher, &supervisor, &error);
    launcher_close(&launcher);
    return served ? EXIT_SUCCESS : command_fail(&error);
}
