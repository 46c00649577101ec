#include "config/policy_summary.h"

#include <string.h>

#include "audit/view/event_format.h"
#include "base/text.h"
#include "config/options.h"

/* Whether the setting gives a task more than it has without any. */
static bool is_in_force(const struct setting *setting)
{
    const struct option *option = setting->option;
    return !setting->off &&
           !(option->permits && option->fallback && strcmp(setting->value, option->fallback) == 0);
}

/* Appends the methods and paths of a host, or the headers of a secret. */
static void add_limits(struct buffer *text, const struct grants *grants,
                       const struct setting *setting)
{
    size_t index;
    json_t *rule;
    if (strcmp(setting->option->name, "secret") == 0) {
        json_auto_t *secret = must(json_pack(
            "{s:O*}", "headers", json_object_get(grants->secret_headers, setting->value)));
        format_pattern(text, "[ (only in {headers})]", secret);
    }
    json_array_foreach (grants->allow, index, rule)
        if (strcmp(setting->option->name, "allow") == 0 && field_is(rule, "rule", setting->value))
            format_pattern(text, "[ (only {methods})][ (only under {paths})]", rule);
}

/* A variable's value may be private, so only its name is shown. */
static json_t *describe_value(const struct grants *grants, const struct setting *setting)
{
    autobuffer struct buffer text = {0};
    bool is_variable = strcmp(setting->option->name, "env") == 0;
    buffer_append(&text, setting->value, strcspn(setting->value, is_variable ? "=" : ""));
    add_limits(&text, grants, setting);
    return json_bytes(buffer_data(&text), text.size);
}

static void add_option(json_t *summary, const struct options *options, const struct option *option)
{
    json_auto_t *values = must(json_array()), *seen = must(json_object());
    bool is_set = false;
    EACH_SETTING (setting, &options->policy.settings) {
        if (setting->option != option || !is_in_force(setting))
            continue;
        is_set = true;
        if (setting->value && !json_object_get(seen, setting->value)) {
            json_object_set_new_nocheck(seen, setting->value, json_null());
            json_push(values, describe_value(&options->config.grants, setting));
        }
    }
    const char *words = option->permits ?: option->is_grant ? option->help : NULL;
    if (is_set || option->is_grant)
        json_push(json_object_get(summary, !is_set ? "withheld"
                                           : words ? "grants"
                                                   : "settings"),
                  json_pack("{s:s, s:s*, s:O}", "option", option->name, "permits", words, "values",
                            values));
}

/* The names of the policy's options that expose a task in that way. */
static json_t *list_exposing(const struct policy *policy, enum exposure exposure)
{
    json_t *names = must(json_array());
    for (const struct option *option = option_table; option->name; option++) {
        bool is_set = false;
        EACH_SETTING (setting, &policy->settings)
            is_set |= setting->option == option && is_in_force(setting);
        if (is_set && option->exposures & exposure)
            json_push(names, json_string(option->name));
    }
    return names;
}

static void add_sentence(json_t *list, const char *pattern, const json_t *fields)
{
    autobuffer struct buffer text = {0};
    format_pattern(&text, pattern, fields);
    json_push(list, json_bytes(buffer_data(&text), text.size));
}

/* One secret alone is no leak: the data that it reads can go only to where it came from. */
static void check_exposure(json_t *summary, const struct policy *policy, bool served)
{
    json_t *data = list_exposing(policy, EXPOSES_PRIVATE_DATA);
    json_t *content = list_exposing(policy, EXPOSES_UNTRUSTED_CONTENT);
    json_t *ways = list_exposing(policy, EXPOSES_WAY_OUT);
    json_auto_t *all =
        must(json_pack("{s:o, s:o, s:o}", "data", data, "content", content, "ways", ways));
    size_t places = served;
    EACH_SETTING (setting, &policy->settings)
        places += is_in_force(setting) &&
                  setting->option->exposures & (EXPOSES_PRIVATE_DATA | EXPOSES_WAY_OUT);
    if (served) {
        json_push(data, json_string("what clients send"));
        json_push(content, json_string("what clients send"));
    }
    if (json_array_size(ways) == 0)
        return;
    if (json_array_size(data) > 0 && json_array_size(content) > 0 && places > 1)
        add_sentence(json_object_get(summary, "warnings"),
                     "one task can have private data ({data}), untrusted content ({content}) and a "
                     "way out ({ways}) together, so what it reads could steer it to send the data "
                     "away. Fetch in a 'setup' with 'setup-allow', or in a task of its own",
                     all);
    else if (!settings_find(&policy->settings, "in") &&
             !settings_find(&policy->settings, "in-as") &&
             !settings_find(&policy->settings, "workspace"))
        json_push(json_object_get(summary, "notes"),
                  json_string("a flag may still add inputs, which the task could send away; "
                              "'in: []' refuses such flags"));
}

json_t *policy_summarize(const char *path, bool served, struct error *error)
{
    static struct options options;
    if (!options_read_policy(&options, path, error))
        return NULL;
    json_t *summary = must(json_pack("{s:o, s:[], s:[], s:[], s:[], s:[]}", "file", json_text(path),
                                     "grants", "withheld", "settings", "warnings", "notes"));
    for (const struct option *option = option_table; option->name; option++)
        if (option->groups & FOR_POLICY)
            add_option(summary, &options, option);
    check_exposure(summary, &options.policy, served);
    if (served && !settings_find(&options.policy.settings, "html"))
        json_push(json_object_get(summary, "notes"),
                  json_string("a server returns HTML results, which can make a browser call out; "
                              "'html: false' keeps them back"));
    /* A policy is often checked where its secrets are not. */
    struct error missing;
    if (!options_check_secrets(&options, &missing))
        json_push(json_object_get(summary, "warnings"), json_text(missing.message));
    return summary;
}

static void print_list(const json_t *list, const char *indent, const char *title,
                       const char *pattern)
{
    if (json_array_size(list) > 0 && *title)
        printf("%s%s\n", indent, title);
    for (size_t i = 0; i < json_array_size(list); i++) {
        json_auto_t *fields = must(json_pack("{s:O}", "it", json_array_get(list, i)));
        autobuffer struct buffer raw = {0}, text = {0};
        format_pattern(&raw, pattern, fields);
        text_escape(&text, buffer_data(&raw), raw.size);
        printf("%s%.*s\n", indent, (int)text.size, buffer_data(&text));
    }
}

void policy_print_summary(const json_t *summary, const char *indent)
{
    const json_t *grants = json_object_get(summary, "grants");
    if (json_array_size(grants) == 0)
        printf("%sIt grants nothing.\n", indent);
    print_list(grants, indent, "A task may:", "  {it.permits} ({it.option})[: {it.values}]");
    print_list(json_object_get(summary, "withheld"), indent,
               "It may not, whatever the flags or a client ask:", "  {it.permits} ({it.option})");
    print_list(json_object_get(summary, "settings"), indent,
               "Other settings:", "  {it.option}[: {it.values}]");
    print_list(json_object_get(summary, "notes"), indent, "", "note: {it}");
    print_list(json_object_get(summary, "warnings"), indent, "", "warning: {it}");
}
