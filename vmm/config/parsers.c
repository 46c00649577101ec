#include "config/parsers.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <limits.h>
#include <string.h>

#include "base/text.h"
#include "base/timestamp.h"
#include "base/units.h"
#include "config/envfile.h"
#include "config/sandbox_config.h"
#include "image/identity.h"

#define MAX_TIME_MS (UINT64_C(30) * 24 * 3600 * 1000)

/* The collection in a field, which is made when the first value comes. */
static json_t *collection(json_t **field, json_t *(*make)(void))
{
    return *field = *field ? *field : must(make());
}

static bool check_filled(const struct setting *setting, struct error *error)
{
    return *setting->value ||
           setting_refuse(setting, error, "a %s that is not empty", setting->option->value);
}

bool parse_switch(void *field, const struct setting *setting, struct error *error)
{
    (void)setting;
    (void)error;
    return *(bool *)field = true;
}

bool parse_text(void *field, const struct setting *setting, struct error *error)
{
    *(const char **)field = setting->value;
    return check_filled(setting, error);
}

bool parse_string(void *field, const struct setting *setting, struct error *error)
{
    json_t **string = field;
    json_decref(*string);
    *string = json_string(setting->value);
    return *string ? check_filled(setting, error) : setting_refuse(setting, error, "UTF-8 text");
}

bool parse_domain(void *field, const struct setting *setting, struct error *error)
{
    const char *name = setting->value,
               *end = name + strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789.-");
    uint64_t port = 0;
    if (end == name || *name == '.' ||
        (*end && (*end != ':' || !units_parse_count(end + 1, &port) || port > UINT16_MAX)))
        return setting_refuse(setting, error,
                              "a name in lower case, such as boxes.example.com or localhost:8700");
    return parse_string(field, setting, error);
}

bool parse_set(void *field, const struct setting *setting, struct error *error)
{
    json_object_set_new_nocheck(collection(field, json_object), setting->value, json_true());
    return check_filled(setting, error);
}

bool parse_choice(void *field, const struct setting *setting, struct error *error)
{
    (void)error;
    *(int *)field = choice_index(setting->option->choices, setting->value);
    return true;
}

static bool within(const struct option *option, const uint64_t *number)
{
    return *number >= option->least && *number <= option->most;
}

bool parse_count(void *field, const struct setting *setting, struct error *error)
{
    const struct option *option = setting->option;
    return (units_parse_count(setting->value, field) && within(option, field)) ||
           setting_refuse(setting, error, "a number from %" PRIu64 " to %" PRIu64, option->least,
                          option->most);
}

bool parse_size(void *field, const struct setting *setting, struct error *error)
{
    const struct option *option = setting->option;
    bool unbounded = option->most == UNLIMITED;
    *(uint64_t *)field = UNLIMITED;
    return (unbounded && strcmp(setting->value, "unlimited") == 0) ||
           (units_parse_size(setting->value, field) && within(option, field)) ||
           setting_refuse(setting, error, "a size such as 512M or 2G, from %s to %s",
                          SIZE_TEXT(option->least),
                          unbounded ? "'unlimited'" : SIZE_TEXT(option->most));
}

bool parse_time(void *field, const struct setting *setting, struct error *error)
{
    uint64_t *ms = field;
    return (units_parse_time(setting->value, ms) && *ms > 0 && *ms <= MAX_TIME_MS) ||
           setting_refuse(setting, error, "a time such as 90, 1.5s or 2m, from 1ms to 720h");
}

/* A bare number is refused: "prune --older-than 30" would take seconds for days. */
bool parse_timestamp(void *field, const struct setting *setting, struct error *error)
{
    const char *value = setting->value;
    uint64_t age_ms;
    if (!value[strspn(value, "0123456789.")] || !units_parse_time(value, &age_ms))
        return timestamp_parse(value, field) ||
               setting_refuse(
                   setting, error,
                   "an age such as 90m or 7d, or a time in UTC such as 2026-01-31T12:00");
    *(int64_t *)field = timestamp_now() - (int64_t)age_ms * 1000;
    return true;
}

static void add_source(struct buffer *sources, const char *path, const char *name)
{
    buffer_append(sources, &(struct pack_source){path, name}, sizeof(struct pack_source));
}

/* A path that ends in "." or ".." has no name of its own, so, as with cp, its contents are
 * copied. */
bool parse_workdir(void *field, const struct setting *setting, struct error *error)
{
    json_auto_t *text = json_string(setting->value);
    return text && json_string_length(text) < PATH_MAX / 2
               ? parse_text(field, setting, error)
               : setting_refuse(setting, error, "a folder of the guest, in UTF-8, or 'image'");
}

bool parse_sandbox_name(void *field, const struct setting *setting, struct error *error)
{
    const char *name = setting->value;
    return fnmatch("[a-zA-Z0-9]*([a-zA-Z0-9_.-])", name, FNM_EXTMATCH) == 0 &&
                   strlen(name) <= MAX_SANDBOX_NAME
               ? parse_text(field, setting, error)
               : setting_refuse(setting, error,
                                "at most %d letters, digits and _.-, with a letter or digit first",
                                MAX_SANDBOX_NAME);
}

bool parse_input(void *field, const struct setting *setting, struct error *error)
{
    const char *path = setting->value;
    size_t end = strlen(path);
    while (end > 0 && path[end - 1] == '/')
        end--;
    const char *slash = memrchr(path, '/', end), *name = slash ? slash + 1 : path;
    size_t size = (size_t)(path + end - name);
    add_source(field, path, tree_path_is_valid(name, size) ? text_copy(name, size) : "");
    return check_filled(setting, error);
}

bool parse_named_input(void *field, const struct setting *setting, struct error *error)
{
    const char *value = setting->value;
    size_t size = strcspn(value, "=");
    if (!value[size] || !value[size + 1] || !tree_path_is_valid(value, size))
        return setting_refuse(
            setting, error,
            "NAME=PATH, where NAME is a path within /task, such as data/orders.csv");
    add_source(field, value + size + 1, text_copy(value, size));
    return true;
}

/* The value may be a secret, so the error does not quote it. */
bool parse_variable(void *field, const struct setting *setting, struct error *error)
{
    size_t size = strcspn(setting->value, "=");
    buffer_append(field, &setting->value, sizeof setting->value);
    return (size > 0 && setting->value[size]) ||
           misused(error, "--env needs NAME=VALUE; no variable is inherited");
}

bool parse_variable_file(void *field, const struct setting *setting, struct error *error)
{
    return envfile_read(setting->value, field, error);
}

/* Defines a parser that leaves the value to the module which owns the field. */
#define DELEGATE(parser, function)                                                                 \
    bool parser(void *field, const struct setting *setting, struct error *error)                   \
    {                                                                                              \
        return function(field, setting->value, error);                                             \
    }
DELEGATE(parse_allow, grants_allow)
DELEGATE(parse_setup_allow, grants_setup_allow)
DELEGATE(parse_resolve, grants_resolve)
DELEGATE(parse_ca_file, grants_ca_file)
DELEGATE(parse_secret, grants_secret)
DELEGATE(parse_secret_file, grants_secret_file)
DELEGATE(parse_tool, grants_tool)
DELEGATE(parse_publish, grants_publish)
DELEGATE(parse_proxy, grants_proxy)
DELEGATE(parse_intent, intent_choose)
DELEGATE(parse_expected, intent_extend)
DELEGATE(parse_label, record_settings_add_label)

bool parse_stops(void *field, const struct setting *setting, struct error *error)
{
    (void)error;
    *(bool *)field = strcmp(setting->value, "stop") == 0;
    return true;
}

bool parse_label_filter(void *field, const struct setting *setting, struct error *error)
{
    const char *value = strchr(setting->value, '=');
    if (!value || value == setting->value)
        return setting_refuse(setting, error, "NAME=VALUE, such as team=billing");
    if (!record_settings_check_tag("label", setting->value, error))
        return false;
    json_t *labels = collection(field, json_object);
    autofree char *name = text_copy(setting->value, (size_t)(value - setting->value));
    if (!json_object_get(labels, name))
        json_put(labels, name, json_object());
    json_put(json_object_get(labels, name), value + 1, json_true());
    return true;
}

bool parse_image_id(void *field, const struct setting *setting, struct error *error)
{
    *(const char **)field = setting->value;
    return identity_digits(setting->value) ||
           setting_refuse(setting, error, "'sha256:' and 64 digits, as export has printed them");
}

bool parse_modules(void *field, const struct setting *setting, struct error *error)
{
    json_t *modules = collection(field, json_array);
    const char *value = setting->value;
    for (size_t size; *(value += strspn(value, ", ")); value += size) {
        size = strcspn(value, ", ");
        json_push(modules, json_bytes(value, size));
    }
    return json_array_size(modules) > 0 ||
           setting_refuse(setting, error, "the name of a Python module");
}

/* A key's hash is written like an image's id. A wrong value may be the key itself, so the error
 * does not quote it. */
bool parse_key_hash(void *field, const struct setting *setting, struct error *error)
{
    if (!identity_digits(setting->value))
        return misused(error, "a key is listed by its hash, 'sha256:' and 64 digits: "
                              "'mvbox serve key' makes both");
    json_push(collection(field, json_array), json_string(setting->value));
    return true;
}

/* A client chooses among the templates' names, which are never paths. */
bool parse_template(void *field, const struct setting *setting, struct error *error)
{
    size_t size = strcspn(setting->value, "=");
    const char *image = setting->value[size] ? setting->value + size + 1 : setting->value;
    autofree char *name = text_copy(setting->value, size);
    return (*name && *image && !strchr(name, '/') &&
            json_object_set_new(collection(field, json_object), name, json_string(image)) == 0) ||
           setting_refuse(setting, error,
                          "an image's name, or TEMPLATE=IMAGE with a name or a path, in UTF-8");
}

/* A wrong entry may hold the variable's value, so the error does not quote it. */
bool parse_variable_name(void *field, const struct setting *setting, struct error *error)
{
    return (!strchr(setting->value, '=') && parse_set(field, setting, error)) ||
           misused(
               error,
               "a variable is listed by its name: its value comes from the server's environment");
}
