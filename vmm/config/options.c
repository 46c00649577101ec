#include "config/options.h"

#include <string.h>

#include "base/text.h"

/* The decoys' variables come first, so that the caller's own override them. */
static void add_decoys(struct options *options)
{
    struct buffer variables = {0};
    decoys_make(&options->decoys, &variables);
    buffer_move(&options->variables, &variables);
    buffer_move(&variables, &options->variables);
    options->config.decoys = &options->decoys;
}

/* Settles what depends on several options. */
static bool complete_disk(struct settings *settings, const struct buffer *flags,
                          struct error *error)
{
    if (settings->disk_backing == BACKING_HOST) {
        settings->disk = settings->disk ?: DEFAULT_HOST_DISK;
        return true;
    }
    settings->disk = settings->disk ?: default_disk(settings->memory);
    /* A flag that narrows a policy's memory or backing also narrows its writable space. */
    if ((settings_find(flags, "memory") || settings_find(flags, "disk-backing")) &&
        !settings_find(flags, "disk"))
        settings->disk = MIN(settings->disk, settings->memory);
    return settings->disk <= settings->memory ||
           misused(error,
                   "--disk is %s, but it is a part of --memory, which is %s: raise that, or add "
                   "--disk-backing host",
                   SIZE_TEXT(settings->disk), SIZE_TEXT(settings->memory));
}

static bool complete(struct options *options, struct error *error)
{
    const struct buffer *flags = &options->line.flags;
    struct sandbox_config *config = &options->config;
    if (grants_open_network(&config->grants) && !intent_expects(&config->intent, BEHAVIOUR_NETWORK))
        return misused(error,
                       "the intent '%s' expects no network, but a host is allowed: use "
                       "--intent fetch, or drop --allow and --secret",
                       intent_name(&config->intent));
    if (config->grants.publish && !intent_expects(&config->intent, BEHAVIOUR_NETWORK))
        return misused(error,
                       "the intent '%s' expects no network, but a port is published: add "
                       "--expect network, or drop --publish",
                       intent_name(&config->intent));
    if (!config->workspace.folder &&
        (settings_find(flags, "exclude") || settings_find(flags, "include")))
        return misused(error,
                       "--exclude and --include choose among a project's files: add --workspace");
    if (config->program.terminal && !(options->command && options->command->groups & FOR_RUN))
        return misused(error, "'tty' holds only for 'mvbox run': remove it from the policy");
    if (config->program.terminal && !settings_find(flags, "timeout") &&
        !settings_find(&options->policy.settings, "timeout"))
        config->timeout_ms = TERMINAL_TIMEOUT_MS;
    config->intent.has_root = config->program.grants_root;
    if (config->settings.pausable && config->settings.private)
        return misused(error, "a --private sandbox shares no page, and a saved one does: drop "
                              "--private or --pausable");
    if (config->settings.pausable)
        grants_seed_ca(&config->grants);
    if (!config->setup && settings_find(flags, "setup-allow"))
        return misused(error, "--setup-allow opens a host for the setup: add --setup COMMAND");
    if (!grants_check_secret_files(&config->grants, error))
        return false;
    if (options->has_decoys)
        add_decoys(options);
    grants_add_variables(&config->grants, &options->variables);
    buffer_append(&options->variables, &(char *){NULL}, sizeof(char *));
    config->program.variables = (char **)buffer_data(&options->variables);
    config->inputs = (struct inputs){(const struct pack_source *)buffer_data(&options->sources),
                                     options->sources.size / sizeof(struct pack_source)};
    config->policy_file = options->policy_file;
    config->wants_result = options->json || config->result_file;
    /* Output that is clipped takes no memory, so only a limit that someone has set stops it. */
    if (config->clip && config->wants_result && !settings_find(flags, "max-output") &&
        !settings_find(flags, "policy"))
        config->max_output = UNLIMITED;
    return complete_disk(&config->settings, flags, error);
}

/* MVBOX_ACCEL counts as a flag, so that a policy is its ceiling too. */
static bool add_accel_variable(struct options *options, struct error *error)
{
    const struct setting accel = {option_find(FOR_SANDBOX, "accel"), getenv("MVBOX_ACCEL")};
    if (!accel.value || !*accel.value || settings_find(&options->line.flags, "accel"))
        return true;
    settings_add(&options->line.flags, accel);
    return setting_apply(&accel, options, error) ||
           misused(error, "MVBOX_ACCEL: %s", error->message);
}

static bool check_secret(const struct options *options, const struct setting *setting,
                         struct error *error)
{
    return setting->off || strcmp(setting->option->name, "secret") != 0 ||
           grants_check_secret(&options->config.grants, setting->value, error);
}

bool options_check_secrets(const struct options *options, struct error *error)
{
    EACH_SETTING (flag, &options->line.flags)
        if (!check_secret(options, flag, error))
            return false;
    EACH_SETTING (setting, &options->policy.settings)
        if (!check_secret(options, setting, error))
            return document_fail(&options->policy.file, setting->line, error, "%s", error->message);
    return true;
}

static bool configure_sandbox(struct options *options, bool is_saved, struct error *error)
{
    const struct buffer *flags = &options->line.flags;
    const struct setting *file = settings_find(flags, "policy");
    struct policy *policy = &options->policy;
    if (file && (!setting_apply(file, options, error) ||
                 !policy_load(policy, file->value, &options->config.grants, error)))
        return false;
    if (file && is_saved)
        policy_drop_lapsed(policy, &options->line.flags);
    /* The policy comes after the flags, so that no --env-file overrides its variables. */
    return settings_apply(flags, options, error) && add_accel_variable(options, error) &&
           (!file || policy_apply(policy, flags, options, error)) && complete(options, error) &&
           options_check_secrets(options, error);
}

static void set_defaults(struct options *options, uint32_t groups)
{
    *options = (struct options){.filter = {.since = INT64_MIN, .until = INT64_MAX},
                                .audit.older_than = INT64_MIN};
    settings_apply_defaults(groups, options);
}

bool options_parse(struct options *options, const struct command *command, char **words,
                   struct error *error)
{
    set_defaults(options, command->groups);
    options->command = command;
    bool valid = command_parse(command, words, &options->line, error);
    options->config.program.command = options->line.program;

    struct error unused;
    EACH_SETTING (flag, &options->line.flags)
        if (choice_index("help|json|result", flag->option->name) >= 0)
            setting_apply(flag, options, &unused);
    if (!valid || options->help)
        return valid;
    return command->groups & FOR_SANDBOX ? configure_sandbox(options, false, error)
                                         : settings_apply(&options->line.flags, options, error);
}

bool options_load(struct options *options, const json_t *settings, bool are_saved,
                  struct error *error)
{
    set_defaults(options, FOR_SANDBOX);
    for (size_t i = 0; i < json_array_size(settings); i++) {
        const json_t *pair = json_array_get(settings, i);
        const char *name = json_string_value(json_array_get(pair, 0));
        const char *value = json_string_value(json_array_get(pair, 1));
        const struct option *option = name ? option_find(FOR_SANDBOX, name) : NULL;
        if (!option || !option->value != !value ||
            (option->repetition == REPEAT_REFUSED && settings_find(&options->line.flags, name)))
            return misused(error, "the sandbox's setting %zu is unknown, malformed or repeated", i);
        settings_add(&options->line.flags, (struct setting){option, value});
    }
    return configure_sandbox(options, are_saved, error);
}

bool options_read_policy(struct options *options, const char *path, struct error *error)
{
    static const struct command run = {"run", "", FOR_RUN | FOR_SANDBOX};
    set_defaults(options, run.groups);
    options->command = &run;
    return policy_load(&options->policy, path, &options->config.grants, error) &&
           policy_apply(&options->policy, &options->line.flags, options, error) &&
           (complete(options, error) ||
            misused(error, "the policy '%s': %s", path, error->message));
}

json_t *options_pack(const struct options *options, struct error *error)
{
    json_auto_t *settings = must(json_array());
    EACH_SETTING (flag, &options->line.flags) {
        const char *name = flag->option->name;
        if (flag->option->groups & FOR_SANDBOX &&
            json_array_append_new(settings,
                                  json_pack(flag->value ? "[ss]" : "[s]", name, flag->value)) < 0) {
            error_set(error, ERROR_USAGE, 0, "the value of --%s must be UTF-8 text", name);
            return NULL;
        }
    }
    return json_incref(settings);
}
