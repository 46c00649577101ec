#include "config/describe.h"

#include <string.h>

json_t *plan_describe_program(const struct program *program, const struct image *image)
{
    if (program->lasting)
        return must(json_pack("{s:b}", "lasting", true));
    if (!program->command)
        return must(json_pack("{s:o}", "cell", json_text(program->cell_name)));
    json_t *words = json_array();
    autofree char **command = program_words(program, image);
    for (char *const *word = command; *word; word++)
        json_push(words, json_text(*word));
    return must(json_pack("{s:o}", "command", words));
}

static json_t *text_or_null(const char *text)
{
    return text ? json_text(text) : json_null();
}

static json_t *number(uint64_t value)
{
    return value == UNLIMITED ? json_null() : json_integer((json_int_t)value);
}

/* The names of "NAME=VALUE" strings. */
static json_t *names_of(char *const *variables)
{
    json_t *names = json_array();
    for (; variables && *variables; variables++)
        json_push(names, json_bytes(*variables, strcspn(*variables, "=")));
    return names;
}

static json_t *describe_sources(const struct inputs *inputs)
{
    json_t *list = json_array();
    for (size_t i = 0; i < inputs->count; i++)
        json_push(list, json_pack("{s:o, s:o}", "path", json_text(inputs->sources[i].path), "name",
                                  json_text(inputs->sources[i].name)));
    return list;
}

json_t *plan_describe_policy(const struct sandbox_config *plan)
{
    static const char *const accels[] = {
        [ACCEL_KVM] = "kvm", [ACCEL_EMULATED] = "emulated", [ACCEL_AUTO] = "auto"};
    const struct settings *settings = &plan->settings;
    /* Every setting of a plan has a row, under the name of its option. */
    const struct {
        const char *name;
        json_t *value;
    } rows[] = {
        {"image", json_text(settings->image)},
        {"builds_image", json_boolean(plan->program.builds)},
        {"no_entrypoint", json_boolean(plan->program.no_entrypoint)},
        {"kernel", text_or_null(settings->kernel)},
        {"cpus", number(settings->cpus)},
        {"memory_bytes", number(settings->memory)},
        {"disk_bytes", number(settings->disk)},
        {"pids", number(settings->pids)},
        {"timeout_ms", number(plan->timeout_ms)},
        {"start_timeout_ms", number(settings->start_timeout_ms)},
        {"max_output_bytes", number(plan->max_output)},
        {"accel", json_string(accels[settings->accel])},
        {"cold", json_boolean(settings->cold)},
        {"private", json_boolean(settings->private)},
        {"strict", json_boolean(settings->strict)},
        {"debug", json_boolean(settings->debug)},
        {"html", json_boolean(plan->program.html)},
        {"env", names_of(plan->program.variables)},
        {"in", describe_sources(&plan->inputs)},
        {"out", text_or_null(plan->out)},
        {"overwrite", json_boolean(plan->overwrite)},
        {"intent", json_string(intent_name(&plan->intent))},
        {"expect", plan->intent.extras ? json_incref(plan->intent.extras) : json_array()},
        {"on_violation", json_string(plan->stops ? "stop" : "report")},
        {"decoys", json_boolean(plan->decoys)},
        {"keep_inputs", json_string(keep_inputs_name(plan->record.keep_inputs))},
        {"alert", text_or_null(plan->record.alert)},
    };
    json_t *policy = must(json_object());
    for (size_t i = 0; i < COUNT(rows); i++)
        json_put(policy, rows[i].name, rows[i].value);
    grants_describe(&plan->grants, policy);
    return policy;
}
