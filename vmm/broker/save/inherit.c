#include "broker/save/inherit.h"

#include <string.h>

#include "base/digest.h"
#include "base/text.h"

/* The limits that are built into a running guest. */
static const struct {
    const char *option;
    size_t field;
} machine[] = {
    {"cpus", offsetof(struct settings, cpus)},
    {"memory", offsetof(struct settings, memory)},
    {"disk", offsetof(struct settings, disk)},
    {"pids", offsetof(struct settings, pids)},
};

/* Adds each "NAME=VALUE" to an object. */
static void put_variables(json_t *object, char *const *pairs, size_t count)
{
    for (size_t i = 0; i < count && pairs[i]; i++) {
        size_t size = strcspn(pairs[i], "=");
        json_object_setn_new(object, pairs[i], size, json_text(pairs[i] + size + 1));
    }
}

void inherit_describe(const struct sandbox_config *config, json_t *manifest)
{
    const struct settings *settings = &config->settings;
    json_t *limits = must(json_object()), *variables = must(json_object());
    for (size_t i = 0; i < COUNT(machine); i++)
        json_put(limits, machine[i].option,
                 json_integer(
                     json_count(*(const uint64_t *)((const char *)settings + machine[i].field))));
    put_variables(variables, config->program.variables, SIZE_MAX);
    json_object_set(manifest, "ca_seed", config->grants.ca_seed);
    json_object_update_new(
        manifest, json_pack("{s:b, s:O*, s:o, s:o, s:o, s:o, s:o*}", "root",
                            config->program.grants_root, "source", config->source, "machine",
                            limits, "image_name", json_text(settings->image), "variables",
                            variables, "placeholders", grants_list_placeholders(&config->grants),
                            "decoys", config->decoys ? decoys_list(config->decoys) : NULL));
}

json_t *inherit_describe_inputs(const struct sandbox_config *config, const char *id, uint64_t size)
{
    json_t *paths = must(json_array()), *records = must(json_array());
    json_array_extend(paths, json_object_get(config->earlier_inputs, "paths"));
    json_array_extend(records, json_object_get(config->earlier_inputs, "records"));
    for (size_t i = 0; i < config->inputs.count; i++) {
        autofree char *path = realpath(config->inputs.sources[i].path, NULL);
        if (path)
            json_push(paths, json_text(path));
    }
    json_push(records, json_pack("{s:s, s:I}", "id", id, "size", json_count(size)));
    return must(json_pack("{s:o, s:o}", "paths", paths, "records", records));
}

/* The last record is that of the saved sandbox, which a resume continues. */
static void adopt_inputs(struct sandbox_config *config, const struct saved *saved)
{
    config->inputs = (struct inputs){0};
    config->earlier_inputs = json_deep_copy(json_object_get(saved->manifest, "inputs"));
    json_t *records = json_object_get(config->earlier_inputs, "records");
    if (!saved->forks)
        json_array_remove(records, json_array_size(records) - 1);
}

json_t *inherit_settings(const struct saved *saved)
{
    const json_t *all = json_object_get(json_object_get(saved->manifest, "source"), "settings");
    json_t *settings = must(json_array()), *setting;
    size_t index;
    json_array_foreach (all, index, setting)
        if (choice_index("in|in-as|env|env-file",
                         json_string_value(json_array_get(setting, 0)) ?: "") < 0)
            json_push(settings, json_incref(setting));
    return settings;
}

#define forbidden(error, format, ...)                                                              \
    misused(error,                                                                                 \
            "the sandbox was saved with " format                                                   \
            ", which its policy no longer allows: widen that, or end the sandbox",                 \
            __VA_ARGS__)

static bool adopt_machine(struct sandbox_config *config, const json_t *manifest,
                          struct error *error)
{
    struct settings *settings = &config->settings;
    bool has_root = json_is_true(json_object_get(manifest, "root"));
    bool has_disk = json_object_get(json_object_get(manifest, "parts"), save_part_names[SAVE_DISK]);
    if (has_root && !config->program.grants_root)
        return forbidden(error, "%s", "--root");
    if (has_disk && settings->disk_backing != BACKING_HOST)
        return forbidden(error, "%s", "--disk-backing host");
    config->program.grants_root = config->intent.has_root = has_root;
    settings->disk_backing = has_disk ? BACKING_HOST : BACKING_MEMORY;
    for (size_t i = 0; i < COUNT(machine); i++) {
        uint64_t *today = (uint64_t *)((char *)settings + machine[i].field);
        uint64_t saved = field_count(json_object_get(manifest, "machine"), machine[i].option);
        if (saved > *today)
            return forbidden(error, "--%s %ju", machine[i].option, (uintmax_t)saved);
        *today = saved;
    }
    if (settings->private)
        return forbidden(error, "%s", "pages that it shares");
    return field_is(manifest, "image_name", settings->image) ||
           forbidden(error, "the image '%.200s'", field_text(manifest, "image_name"));
}

/* Later ones override earlier ones. The list lasts as long as the process. */
static void adopt_variables(struct sandbox_config *config, const json_t *manifest, json_t *given)
{
    json_auto_t *all = must(json_object());
    autobuffer struct buffer granted = {0};
    put_variables(all, config->program.variables, SIZE_MAX);
    json_object_update(all, json_object_get(manifest, "variables"));
    json_object_update(all, given);
    grants_add_variables(&config->grants, &granted);
    put_variables(all, (char **)buffer_data(&granted), granted.size / sizeof(char *));
    config->program.variables = variables_join(NULL, all);
}

bool inherit_apply(struct sandbox_config *config, const struct saved *saved, json_t *variables,
                   struct error *error)
{
    static struct decoys decoys;
    const json_t *manifest = saved->manifest, *tokens = json_object_get(manifest, "decoys");
    const char *verdict = field_text(json_object_get(manifest, "summary"), "verdict");
    if (strcmp(field_text(manifest, "tenant"), config->record.tags.tenant ?: "") != 0 ||
        json_is_true(json_object_get(manifest, "served")) != config->program.served)
        return misused(error,
                       "the sandbox %s belongs to a server's tenant, and only that can use it",
                       saved->id);
    if (!adopt_machine(config, manifest, error))
        return false;
    if (config->stops && strcmp(verdict, "violation") == 0)
        return forbidden(error, "%s", "a violation");
    if (tokens) {
        decoys_adopt(&decoys, tokens);
        config->decoys = &decoys;
    }
    grants_inherit_placeholders(&config->grants, json_object_get(manifest, "placeholders"),
                                saved->forks);
    /* A program that is running has loaded the task's CA, and would trust no new one. */
    if (*field_text(manifest, "ca_seed"))
        config->grants.ca_seed = json_incref(json_object_get(manifest, "ca_seed"));
    adopt_variables(config, manifest, variables);
    config->grants.bytes_sent = field_count(saved->state, "bytes_sent");
    adopt_inputs(config, saved);
    if (saved->forks)
        json_put(config->source, "forked", json_true());
    /* The folder and the host's ports stay with the parent, also when its fork is resumed. */
    if (json_object_get(config->source, "forked") && !config->program.served) {
        config->out = NULL;
        config->grants.publish = NULL;
    }
    return true;
}

static bool has_digest(const struct home *home, int image, const json_t *manifest)
{
    json_auto_t *digest = digest_describe_cached(home, image);
    return field_is(digest, "sha256", field_text(manifest, "image"));
}

bool inherit_image_is_current(const struct home *home, const struct supervisor *supervisor,
                              const json_t *manifest)
{
    __attribute__((cleanup(image_close))) struct image image;
    struct error ignored;
    return image_open(&image, field_text(manifest, "image_name"),
                      SUPERVISOR_PATH(supervisor, PATH_IMAGES), &ignored) &&
           json_equal(image.settings, json_object_get(manifest, "image_settings")) &&
           has_digest(home, image.fd, manifest);
}

bool inherit_resources(struct resources *resources, struct supervisor *supervisor,
                       const struct settings *settings, const struct saved *saved,
                       struct error *error)
{
    const struct home *home = &saved->saves.home;
    struct settings with_copy = *settings;
    with_copy.image = saved->path;
    if (inherit_image_is_current(home, supervisor, saved->manifest))
        return resources_open(resources, supervisor, settings, error);
    return resources_open(resources, supervisor, &with_copy, error) &&
           (has_digest(home, resources->image.fd, saved->manifest) ||
            fail_as(error, ERROR_INPUT, "the save %s is damaged in its image, and was kept",
                    saved->id));
}
