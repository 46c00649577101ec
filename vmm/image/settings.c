#include "image/settings.h"

#include <inttypes.h>
#include <string.h>

#include "base/arch.h"
#include "base/text.h"

/* The lists are bounded because starting a task compares every variable with every other. */
#define MAX_ITEMS 4096
#define MAX_DESCRIPTION 2000

#define bad_key(error, name, format, ...)                                                          \
    bad_image(error, "image.json of '%s' is wrong: " format, name, __VA_ARGS__)

static bool take_list(char ***list, const json_t *array, const char *key, const char *name,
                      struct error *error)
{
    size_t count = json_array_size(array);
    bool valid = !array || json_is_array(array);
    if (count > MAX_ITEMS)
        return bad_key(error, name, "\"%s\" has more than %d items", key, MAX_ITEMS);
    if (count > 0)
        *list = must(calloc(count + 1, sizeof **list));
    for (size_t i = 0; valid && i < count; i++)
        valid = ((*list)[i] = (char *)json_string_value(json_array_get(array, i))) != NULL;
    return valid || bad_key(error, name, "\"%s\" must be a list of strings", key);
}

static bool check_variables(char *const *variables, const char *name, struct error *error)
{
    for (size_t i = 0; variables && variables[i]; i++)
        if (*variables[i] == '=' || !strchr(variables[i], '='))
            return bad_key(error, name, "item %zu of \"env\" must be NAME=VALUE", i + 1);
    return true;
}

static bool take_count(uint64_t *count, const json_t *value, const char *key, const char *name,
                       struct error *error)
{
    *count = (uint64_t)json_integer_value(value);
    return !value || (json_is_integer(value) && json_integer_value(value) >= 0) ||
           bad_key(error, name, "\"%s\" must be a whole number, with no quotes or point", key);
}

json_t *settings_new(void)
{
    return must(json_pack("{s:i, s:s*}", "format", IMAGE_FORMAT, "architecture",
                          strcmp(arch_name, ARCH_UNNAMED) == 0 ? NULL : arch_name));
}

bool settings_take(struct image *image, const char *name, struct error *error)
{
    json_error_t problem;
    uint64_t format;
    const char *architecture = ARCH_UNNAMED;
    json_t *version = json_object_get(image->settings, "format"), *memory = NULL;
    json_t *variables = NULL, *entrypoint = NULL, *command = NULL, *modules = NULL;
    if (!take_count(&format, version, "format", name, error))
        return false;
    if (version && format != IMAGE_FORMAT)
        return bad_image(error,
                         "the image '%s' has format %" PRIu64 ", and this mvbox reads format %d",
                         name, format, IMAGE_FORMAT);
    if (json_unpack_ex(image->settings, &problem, JSON_STRICT,
                       "{s:o, s?s, s?s, s?o, s?o, s?o, s?{s:o, s?o, s?s}}", "format", &version,
                       "architecture", &architecture, "description", &image->description, "env",
                       &variables, "entrypoint", &entrypoint, "cmd", &command, "preload", "modules",
                       &modules, "min_memory", &memory, "rehearsal", &image->rehearsal) < 0)
        return bad_key(error, name, "%s", problem.text);
    if (strcmp(architecture, arch_name) != 0)
        return bad_image(error,
                         "the image '%s' is for %.16s, and this host is %s: import or build it "
                         "again on this host",
                         name, architecture, arch_name);
    if (image->description && strlen(image->description) > MAX_DESCRIPTION)
        return bad_key(error, name, "\"description\" has more than %d bytes", MAX_DESCRIPTION);
    return take_count(&image->preload_memory, memory, "min_memory", name, error) &&
           take_list(&image->variables, variables, "env", name, error) &&
           check_variables(image->variables, name, error) &&
           take_list(&image->entrypoint, entrypoint, "entrypoint", name, error) &&
           take_list(&image->command, command, "cmd", name, error) &&
           take_list(&image->preload, modules, "modules", name, error);
}

bool settings_read(struct image *image, int fd, const char *name, struct error *error)
{
    autobuffer struct buffer text = {0};
    if (fd < 0 || !buffer_read_file(&text, fd, IMAGE_MAX_SETTINGS))
        return fail_errno_as(error, ERROR_IMAGE, "cannot read image.json of '%s'", name);
    text_skip_mark(&text);
    json_error_t problem;
    image->settings = json_loadb(buffer_data(&text), text.size, JSON_REJECT_DUPLICATES, &problem);
    if (!image->settings)
        return bad_image(error, "image.json of '%s' is not JSON in UTF-8: line %d: %s", name,
                         problem.line, problem.text);
    return settings_take(image, name, error);
}

char *settings_text(const json_t *settings)
{
    autofree char *text = must(json_dumps(settings, JSON_INDENT(2) | JSON_SORT_KEYS));
    char *line;
    return must(asprintf(&line, "%s\n", text) < 0 ? NULL : line);
}
