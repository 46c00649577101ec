/* mvbox pause, resume and fork. */
#include "cli/pause.h"

#include <string.h>

#include "base/text.h"
#include "broker/save/inherit.h"
#include "cli/call.h"
#include "cli/commands.h"
#include "cli/start.h"

static bool is_pause(const json_t *manifest)
{
    return field_is(manifest, "kind", save_kind_names[SAVE_PAUSE]) ||
           json_object_get(manifest, "damaged");
}

bool paused_find(const char *selector, json_t **manifest, struct error *error)
{
    json_auto_t *manifests = saved_list(error);
    json_t *each, *named = NULL, *found = NULL;
    size_t index, count = 0;
    json_array_foreach (manifests, index, each) {
        if (!is_pause(each) || !*selector)
            continue;
        named = field_is(each, "name", selector) ? each : named;
        if (strncmp(field_text(each, "id"), selector, strlen(selector)) == 0 && ++count)
            found = each;
    }
    if (!named && count > 1)
        return misused(error, "several ids begin with '%s': give more of it", selector);
    *manifest = json_incref(named ?: found);
    return manifests;
}

bool sandbox_select(const char *selector, struct listing *listing, bool *is_paused,
                    struct error *error)
{
    json_auto_t *paused = NULL;
    struct error of_saves = {0};
    bool is_running = registry_find(selector, listing, error);
    *is_paused = false;
    if (is_running && (strcmp(listing->name, selector) == 0 || strcmp(listing->id, selector) == 0))
        return true;
    bool is_ambiguous = !paused_find(selector, &paused, &of_saves) && of_saves.code == ERROR_USAGE;
    /* It may have been resumed between the two searches. */
    if (!paused && !*listing->id && !is_ambiguous)
        return registry_find(selector, listing, error);
    if (!paused && is_running && !is_ambiguous)
        return true;
    if (!paused || (*listing->id && !field_is(paused, "name", selector) &&
                    !field_is(paused, "id", listing->id))) {
        *listing = (struct listing){0};
        return misused(error, "several ids begin with '%s': give more of it", selector);
    }
    snprintf(listing->id, sizeof listing->id, "%s", field_text(paused, "id"));
    return *is_paused = true;
}

bool paused_list(struct buffer *listings, struct error *error)
{
    json_auto_t *manifests = saved_list(error);
    json_t *manifest;
    size_t index;
    json_array_foreach (manifests, index, manifest) {
        const json_t *machine = json_object_get(manifest, "machine");
        struct listing listing = {.command = "(paused)",
                                  .cpus = (uint32_t)field_count(machine, "cpus"),
                                  .memory = field_count(machine, "memory"),
                                  .started = (int64_t)field_count(manifest, "saved"),
                                  .uid = geteuid()};
#define COPY(field, text) snprintf(listing.field, sizeof listing.field, "%s", text)
        COPY(id, field_text(manifest, "id"));
        COPY(image, field_text(manifest, "image_name"));
        COPY(tenant, field_text(manifest, "tenant"));
        COPY(name, field_text(manifest, "name"));
        COPY(verdict, field_text(json_object_get(manifest, "summary"), "verdict"));
        if (is_pause(manifest))
            buffer_append(listings, &listing, sizeof listing);
    }
    return manifests;
}

/* The save that a new broker starts from. */
struct start_save {
    const char *id;
    bool forks;
};

/* A relative path among the options begins in the folder in which the sandbox was started. */
static bool enter_folder(const char *folder, const json_t *settings, struct error *error)
{
    if (chdir(folder) == 0)
        return true;
    for (size_t i = 0; i < json_array_size(settings); i++) {
        const json_t *pair = json_array_get(settings, i);
        const char *name = json_string_value(json_array_get(pair, 0)) ?: "";
        const char *value = json_string_value(json_array_get(pair, 1));
        const struct option *option = option_find(FOR_SANDBOX, name);
        const char *path =
            option && option->value && value ? option_find_path(option, value) : NULL;
        if (path && *path != '/')
            return fail_errno_as(
                error, ERROR_INPUT,
                "put the folder '%s' back, for the sandbox's --%s; cannot enter it", folder, name);
    }
    return chdir("/") == 0 || fail_errno(error, "cannot leave the working directory");
}

static bool configure(void *argument, const struct sandbox_config **config, struct saved **from,
                      struct error *error)
{
    static struct saved saved;
    static struct options options;
    const struct start_save *save = argument;
    *config = &options.config;
    *from = &saved;
    if (!saved_open(&saved, save->id, save->forks, error))
        return false;
    json_t *manifest = json_incref(saved.manifest), *source = json_object_get(manifest, "source");
    if (json_is_true(json_object_get(manifest, "served")))
        return misused(error, "the sandbox %s belongs to a server: connect to it through that",
                       save->id);
    json_t *settings = inherit_settings(&saved);
    if (!enter_folder(field_text(source, "folder"), settings, error) ||
        !options_load(&options, settings, true, error) || !start_complete(&options, error))
        return false;
    options.config.source = source;
    options.config.name = save->forks ? NULL : json_string_value(json_object_get(manifest, "name"));
    options.config.lifetime_ms = MAX(
        MIN(field_count(json_object_get(manifest, "summary"), "lifetime_ms"), INT64_MAX / 2), 1);
    return inherit_apply(&options.config, &saved, NULL, error);
}

/* Of two that resume at once, the second finds the save gone, and the sandbox running. */
bool paused_resume(const char *selector, struct listing *listing, struct error *error)
{
    json_auto_t *manifest = NULL;
    struct error ignored;
    struct listing selected;
    bool is_paused;
    const char *id = selected.id;
    /* A sandbox that has just been saved, or is being resumed, is both running and paused. */
    if (!sandbox_select(selector, &selected, &is_paused, error) ||
        !paused_find(id, &manifest, error))
        return false;
    json_auto_t *ready = manifest ? start_broker(configure, &(struct start_save){id}, error) : NULL;
    if (!manifest || ready)
        return registry_find(id, listing, error);
    json_auto_t *still_paused = NULL;
    return paused_find(id, &still_paused, &ignored) && !still_paused &&
           registry_find(id, listing, &ignored);
}

int command_resume(struct options *options)
{
    struct listing listing;
    struct error error;
    if (!paused_resume(options->line.operands[0], &listing, &error))
        return command_fail(&error);
    puts(listing.id);
    return EXIT_SUCCESS;
}

/* Gives the id of the sandbox's save, which is written unless the sandbox is paused. */
static bool obtain_save(const char *selector, enum save_kind kind, char id[ID_LENGTH + 1],
                        bool *is_new, struct error *error)
{
    static struct remote remote;
    json_auto_t *manifest = NULL;
    struct error ignored;
    bool is_running = remote_open(&remote, selector, error);
    *is_new = is_running &&
              remote_request(&remote,
                             json_pack("{s:s, s:s}", "do", "pause", "kind", save_kind_names[kind]),
                             NULL, NULL, 0, error) &&
              remote_await(&remote, error);
    if (is_running)
        supervisor_close(&remote.supervisor);
    /* Another caller may have paused it meanwhile. */
    if (!*is_new && (!paused_find(remote.listing.id, &manifest, &ignored) || !manifest))
        return false;
    snprintf(id, ID_LENGTH + 1, "%s",
             *is_new ? field_text(remote.answer.head, "save") : field_text(manifest, "id"));
    return true;
}

int command_pause(struct options *options)
{
    char id[ID_LENGTH + 1];
    bool is_new;
    struct error error;
    if (!obtain_save(options->line.operands[0], SAVE_PAUSE, id, &is_new, &error))
        return command_fail(&error);
    /* The lock is free once the sandbox's processes have ended. */
    __attribute__((cleanup(saved_close))) struct saved saved;
    saved_open(&saved, id, true, &error);
    puts(id);
    return EXIT_SUCCESS;
}

int command_fork(struct options *options)
{
    char id[ID_LENGTH + 1];
    bool is_new, healthy = true;
    struct error error, ignored;
    if (!obtain_save(options->line.operands[0], SAVE_FORK, id, &is_new, &error))
        return command_fail(&error);
    for (uint64_t i = 0; healthy && i < options->forks; i++) {
        json_auto_t *ready = start_broker(configure, &(struct start_save){id, true}, &error);
        healthy = ready;
        if (ready)
            puts(field_text(ready, "id"));
    }
    if (is_new)
        saved_discard(id, "", &ignored);
    return healthy ? EXIT_SUCCESS : command_fail(&error);
}
