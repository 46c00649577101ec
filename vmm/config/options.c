#include "config/options.h"

#include <string.h>

#include "base/text.h"
#include "config/policy.h"

#define HELP_COLUMN 29

void options_show_help(void)
{
    puts("Usage: mvbox run [OPTIONS] -- COMMAND [ARG...]\n"
         "       mvbox run [OPTIONS] --code FILE\n\n"
         "Runs a program, or a Python cell, in a microVM that is destroyed afterwards.\n");
    for (const struct option *option = option_table; option->name; option++) {
        int width = printf("  --%s %s", option->name, option->value ? option->value : "");
        printf("%*s%s", HELP_COLUMN - width, "", option->help);
        if (option->fallback)
            printf(" (default: %s)", option->fallback);
        putchar('\n');
    }
    puts("\nThe exit status is the program's, or: 121 guest fault, 122 output limit, 123 stopped,\n"
         "124 timeout, 125 error, 128+N signal N, 130 or 143 cancelled, 137 out of memory.");
}

static bool has_flag(const struct buffer *flags, const char *name)
{
    const struct setting *list = (const struct setting *)buffer_data(flags);
    for (size_t i = 0; i < flags->size / sizeof *list; i++)
        if (strcmp(list[i].option->name, name) == 0)
            return true;
    return false;
}

/* Moves one option, with its value, from *arguments to `flags`. */
static bool take_flag(struct options *options, char ***arguments, struct buffer *flags,
                      struct error *error)
{
    const char *word = *(*arguments)++;
    word = strcmp(word, "-h") == 0 ? "--help" : word;
    size_t size = strcspn(word, "=");
    const struct option *option =
        size > 2 && word[1] == '-' ? option_find(word + 2, size - 2) : NULL;
    struct setting flag = {option, word[size] ? word + size + 1 : NULL};
    if (!option)
        return misused(error, "there is no option '%.*s': 'mvbox run --help' lists them", (int)size,
                       word);
    if (option->value && !flag.value && (!**arguments || strcmp(**arguments, "--") == 0))
        return misused(error, "--%s needs a value: %s", option->name, option->value);
    if (option->value && !flag.value)
        flag.value = *(*arguments)++;
    if (strcmp(option->name, "policy") == 0 && options->policy_file)
        return misused(error, "--policy is given twice: a task has one");
    if (option->ceiling == CEILING_NO_KEY)
        return option->parse(options, option, flag.value, error);
    buffer_append(flags, &flag, sizeof flag);
    return true;
}

/* Their variables come first, so that the caller's own override them. */
static void add_decoys(struct options *options)
{
    struct buffer variables = {0};
    decoys_make(&options->decoys, &variables);
    buffer_move(&options->variables, &variables);
    buffer_move(&variables, &options->variables);
    options->plan.decoys = &options->decoys;
}

static bool complete(struct options *options, const struct buffer *flags, struct error *error)
{
    struct sandbox_config *plan = &options->plan;
    struct settings *settings = &plan->settings;
    if (grants_open_network(&plan->grants) && !intent_expects(&plan->intent, BEHAVIOUR_NETWORK))
        return misused(error,
                       "the intent '%s' expects no network, but a host is allowed: use "
                       "--intent fetch, or drop --allow and --secret",
                       intent_name(&plan->intent));
    if (options->has_decoys)
        add_decoys(options);
    grants_add_variables(&plan->grants, &options->variables);
    buffer_append(&options->variables, &(char *){NULL}, sizeof(char *));
    plan->program.variables = (char **)buffer_data(&options->variables);
    plan->inputs = (struct inputs){(const struct pack_source *)buffer_data(&options->sources),
                                   options->sources.size / sizeof(struct pack_source)};
    plan->wants_result = options->json || plan->result_file;
    if (!settings->disk)
        settings->disk = default_disk(settings->memory);
    /* Less memory than a policy allows also narrows the writable space in it. */
    if (has_flag(flags, "memory") && !has_flag(flags, "disk"))
        settings->disk = MIN(settings->disk, settings->memory);
    if (settings->disk > settings->memory)
        return misused(error, "--disk is %s, but it is a part of --memory, which is %s: raise that",
                       SIZE_TEXT(settings->disk), SIZE_TEXT(settings->memory));
    return true;
}

static bool apply(struct options *options, struct buffer *flags, struct error *error)
{
    const char *accel = getenv("MVBOX_ACCEL");
    if (accel && *accel && !has_flag(flags, "accel"))
        buffer_append(flags, &(struct setting){option_find("accel", strlen("accel")), accel},
                      sizeof(struct setting));
    struct policy *policy = &options->policy;
    return (!options->policy_file ||
            policy_load(policy, options->policy_file, &options->plan.grants, error)) &&
           policy_apply(policy, (const struct setting *)buffer_data(flags),
                        flags->size / sizeof(struct setting), options, error) &&
           complete(options, flags, error);
}

static void set_defaults(struct options *options, struct error *error)
{
    *options = (struct options){0};
    for (const struct option *option = option_table; option->name; option++)
        if (option->fallback)
            option->parse(options, option, option->fallback, error);
}

bool options_load(struct options *options, const json_t *settings, struct error *error)
{
    set_defaults(options, error);
    for (size_t i = 0; i < json_array_size(settings); i++) {
        const char *name = "", *value = NULL;
        json_unpack(json_array_get(settings, i), "[s]", &name);
        json_unpack(json_array_get(settings, i), "[ss]", &name, &value);
        const struct option *option = option_find(name, strlen(name));
        if (!option || !option->value != !value)
            return misused(error, "a sandbox has no setting '%s' of that form", name);
        if (option->ceiling != CEILING_NO_KEY)
            buffer_append(&options->flags, &(struct setting){option, value},
                          sizeof(struct setting));
        else if (!option->parse(options, option, value, error))
            return false;
    }
    return apply(options, &options->flags, error);
}

bool options_parse(struct options *options, char **arguments, struct error *error)
{
    set_defaults(options, error);
    struct error later;
    bool valid = true;
    while (*arguments && strcmp(*arguments, "--") != 0) {
        if (**arguments == '-')
            valid &= take_flag(options, &arguments, &options->flags, valid ? error : &later);
        else if (valid)
            break;
        else
            arguments++; /* perhaps the value of an option that is not known */
    }
    arguments += *arguments && strcmp(*arguments, "--") == 0;
    options->plan.program.command = *arguments ? arguments : NULL;

    /* A failure is reported in the way that was asked for. */
    const struct setting *flag = (const struct setting *)buffer_data(&options->flags);
    for (size_t i = 0; i < options->flags.size / sizeof *flag; i++)
        if (!strcmp(flag[i].option->name, "json") || !strcmp(flag[i].option->name, "result"))
            flag[i].option->parse(options, flag[i].option, flag[i].value, &later);
    return valid && (options->help || apply(options, &options->flags, error));
}

json_t *options_pack(const struct options *options, struct error *error)
{
    json_auto_t *settings = must(json_array());
    const struct setting *flag = (const struct setting *)buffer_data(&options->flags);
    size_t count = options->flags.size / sizeof *flag;
    for (size_t i = 0; i < count + !!options->policy_file; i++) {
        const char *name = i < count ? flag[i].option->name : "policy";
        const char *value = i < count ? flag[i].value : options->policy_file;
        if (json_array_append_new(settings, json_pack(value ? "[ss]" : "[s]", name, value)) < 0) {
            error_set(error, ERROR_USAGE, 0, "the value of --%s must be UTF-8 text", name);
            return NULL;
        }
    }
    return json_incref(settings);
}
