#include "config/option.h"

#include <stdarg.h>
#include <string.h>

#include "base/json.h"
#include "base/text.h"

const struct option *option_find(uint32_t groups, const char *name)
{
    for (const struct option *option = option_table; option->name; option++)
        if (option->groups & groups && strcmp(option->name, name) == 0)
            return option->alias ? option_find(groups, option->alias) : option;
    return NULL;
}

int choice_index(const char *choices, const char *word)
{
    for (int index = 0; *choices; index++) {
        size_t size = strcspn(choices, "|");
        if (strlen(word) == size && strncmp(choices, word, size) == 0)
            return index;
        choices += size + (choices[size] == '|');
    }
    return -1;
}

const char *option_find_path(const struct option *option, const char *value)
{
    const char *kind = option->value, *equals = strchr(kind, '=');
    if (equals && !strchr(value, '='))
        return NULL;
    if (equals) {
        kind = equals + strspn(equals, "=]");
        value = strchr(value, '=') + 1;
    }
    if (choice_index("PROGRAM|IMAGE", kind) >= 0)
        return strchr(value, '/') ? value : NULL;
    return choice_index("FILE|DIR|PATH", kind) >= 0 && *value && strcmp(value, "-") != 0 ? value
                                                                                         : NULL;
}

void settings_add(struct buffer *settings, struct setting setting)
{
    buffer_append(settings, &setting, sizeof setting);
}

const struct setting *settings_find(const struct buffer *settings, const char *name)
{
    const struct setting *last = NULL;
    EACH_SETTING (setting, settings)
        if (strcmp(setting->option->name, name) == 0)
            last = setting;
    return last;
}

/* Messages call an option what the user did: a flag has dashes, and a file's key has none. */
static const char *dashes(const struct setting *setting)
{
    return setting->line ? "" : "--";
}

void settings_warn_overridden(const struct buffer *settings)
{
    json_auto_t *latest = must(json_object());
    EACH_SETTING (setting, settings) {
        const struct option *option = setting->option;
        if (!setting->value || option->repetition == REPEAT_ADDS)
            continue;
        bool by_name = option->repetition == REPEAT_BY_NAME;
        int name_size = by_name ? (int)strcspn(setting->value, "=") : 0;
        autofree char *key = NULL;
        if (asprintf(&key, "%s %.*s", option->name, name_size, setting->value) < 0)
            abort();
        const char *earlier = json_string_value(json_object_get(latest, key));
        bool differs = earlier && strcmp(earlier, setting->value) != 0;
        /* What follows a name may be a secret, so it is not quoted. */
        if (differs && by_name)
            log_line("warning: %s%s is overridden by a later value for that name", dashes(setting),
                     key);
        else if (differs)
            log_line("warning: %s%s '%.100s' is overridden by the later '%.100s'", dashes(setting),
                     option->name, earlier, setting->value);
        json_object_set_new_nocheck(latest, key, json_string_nocheck(setting->value));
    }
}

bool setting_refuse(const struct setting *setting, struct error *error, const char *wanted, ...)
{
    const struct option *option = setting->option;
    char text[sizeof error->message];
    va_list arguments;
    va_start(arguments, wanted);
    vsnprintf(text, sizeof text, wanted, arguments);
    va_end(arguments);
    return misused(error, "%s%s is '%.200s': give %s", dashes(setting), option->name,
                   setting->value, option->wanted ? option->wanted : text);
}

static bool check_choice(const struct setting *setting, struct error *error)
{
    const char *choices = setting->option->choices;
    if (!choices || choice_index(choices, setting->value) >= 0)
        return true;
    autobuffer struct buffer text = {0};
    for (const char *at = choices; *at; at++) {
        const char *piece = *at != '|' ? (char[]){*at, '\0'} : strchr(at + 1, '|') ? ", " : " or ";
        buffer_append(&text, piece, strlen(piece));
    }
    return setting_refuse(setting, error, "%.*s", (int)text.size, buffer_data(&text));
}

bool setting_apply(const struct setting *setting, void *target, struct error *error)
{
    const struct option *option = setting->option;
    return setting->off || (check_choice(setting, error) &&
                            option->parse((char *)target + option->field, setting, error));
}

bool settings_apply(const struct buffer *settings, void *target, struct error *error)
{
    EACH_SETTING (setting, settings)
        if (!setting_apply(setting, target, error))
            return false;
    return true;
}

void settings_apply_defaults(uint32_t groups, void *target)
{
    struct error error;
    for (const struct option *option = option_table; option->name; option++)
        if (option->groups & groups && option->fallback &&
            !setting_apply(&(struct setting){option, option->fallback}, target, &error))
            abort();
}
