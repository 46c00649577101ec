#include "config/describe.h"

#include <string.h>

#include "config/options.h"
#include "config/parsers.h"

json_t *config_describe_program(const struct program *program, const struct image *image)
{
    if (program_is_open_ended(program))
        return must(json_pack("{s:b}", "lasting", true));
    if (!program->command)
        return must(json_pack("{s:o}", "cell", json_text(program->cell_name)));
    json_t *words = json_array();
    autofree char **command = program_words(program, image);
    for (char *const *word = command; *word; word++)
        json_push(words, json_text(*word));
    return must(json_pack("{s:o, s:o*}", "command", words, "terminal",
                          program->terminal ? json_true() : NULL));
}

/* The names of "NAME=VALUE" strings. */
static json_t *names_of(char *const *variables)
{
    json_t *names = json_array();
    for (; variables && *variables; variables++)
        json_push(names, json_bytes(*variables, strcspn(*variables, "=")));
    return names;
}

static json_t *describe_globs(json_t *globs)
{
    json_t *list = json_array(), *unused;
    const char *glob;
    json_object_foreach (globs, glob, unused)
        json_push(list, json_text(glob));
    return list;
}

static json_t *describe_sources(const struct inputs *inputs)
{
    json_t *list = json_array();
    for (size_t i = 0; i < inputs->count; i++)
        json_push(list, json_pack("{s:o, s:o}", "path", json_text(inputs->sources[i].path), "name",
                                  json_text(inputs->sources[i].name)));
    return list;
}

/* Returns the value in an option's field; NULL unless one of the plain parsers has set it. */
static json_t *plain_value(const struct option *option, const void *field)
{
    option_parser *parse = option->parse;
    if (parse == parse_switch)
        return json_boolean(*(const bool *)field);
    if (parse == parse_text || parse == parse_workdir)
        return *(char *const *)field ? json_text(*(char *const *)field) : json_null();
    if (parse == parse_choice) {
        const char *choice = option->choices;
        for (int index = *(const int *)field; index > 0; index--)
            choice += strcspn(choice, "|") + 1;
        return json_bytes(choice, strcspn(choice, "|"));
    }
    if (parse != parse_count && parse != parse_size && parse != parse_time)
        return NULL;
    uint64_t number = *(const uint64_t *)field;
    return number == UNLIMITED ? json_null() : json_integer((json_int_t)number);
}

void config_recorded_key(const struct option *option, char key[RECORDED_KEY_SIZE])
{
    snprintf(key, RECORDED_KEY_SIZE, "%s%s", option->name,
             option->parse == parse_size   ? "_bytes"
             : option->parse == parse_time ? "_ms"
                                           : "");
    for (char *dash; (dash = strchr(key, '-'));)
        *dash = '_';
}

static void describe_option(json_t *policy, const struct sandbox_config *config,
                            const struct option *option)
{
    size_t offset = option->field - offsetof(struct options, config);
    json_t *value =
        offset < sizeof *config ? plain_value(option, (const char *)config + offset) : NULL;
    char key[RECORDED_KEY_SIZE];
    config_recorded_key(option, key);
    if (value)
        json_put(policy, key, value);
}

json_t *config_describe_policy(const struct sandbox_config *config)
{
    json_t *policy = must(json_object());
    for (const struct option *option = option_table; option->name; option++)
        if (option->groups & FOR_SANDBOX && !option->is_unlisted)
            describe_option(policy, config, option);
    json_put(policy, "builds_image", json_boolean(config->program.builds));
    json_put(policy, "env", names_of(config->program.variables));
    json_put(policy, "in", describe_sources(&config->inputs));
    json_put(policy, "exclude", describe_globs(config->workspace.exclude));
    json_put(policy, "include", describe_globs(config->workspace.include));
    json_put(policy, "intent", json_string(intent_name(&config->intent)));
    json_put(policy, "expect",
             config->intent.extras ? json_incref(config->intent.extras) : json_array());
    json_put(policy, "on_violation", json_string(config->stops ? "stop" : "report"));
    json_put(policy, "decoys", json_boolean(config->decoys));
    grants_describe(&config->grants, policy);
    return policy;
}
