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

bool paused_has(const char *key, bool *has, struct error *error)
{
    autobuffer struct buffer paused = {0};
    bool listed = paused_list(&paused, error);
    const struct listing *all = (const struct listing *)paused.memory;
    *has = false;
    for (size_t i = 0; *key && i < paused.size / sizeof *all; i++)
        *has |= strcmp(all[i].name, key) == 0 || strcmp(all[i].id, key) == 0;
    return listed;
}

/* As sandbox_select, but it is no error if there is none. A sandbox that has just been saved, or is
 * being resumed, is in both lists, and counts once. */
static bool search(const char *selector, struct listing *listing, bool *is_paused,
                   struct error *error)
{
    autobuffer struct buffer both = {0};
    struct error ignored;
    *is_paused = false;
    if (!*selector || registry_find(selector, listing))
        return true;
    *listing = (struct listing){0};
    if (!registry_match(selector, &both, error))
        return false;
    size_t running = both.size / sizeof *listing;
    paused_list(&both, &ignored);
    const struct listing *all = (const struct listing *)both.memory;
    bool are_several = false;
    for (size_t i = 0; i < both.size / sizeof *all; i++) {
        bool is_named = i >= running && strcmp(all[i].name, selector) == 0;
        if (!is_named && strncmp(all[i].id, selector, strlen(selector)) != 0)
            continue;
        are_several |= *listing->id && strcmp(listing->id, all[i].id) != 0;
        *listing = all[i];
        *is_paused = i >= running;
        if (is_named)
            return true;
    }
    if (are_several)
        *listing = (struct listing){0};
    return !are_several || misused(error, "several ids begin with '%s': give more of it", selector);
}

static bool refuse_unknown(const char *selector, struct error *error)
{
    return misused(error,
                   "no sandbox of yours has the id or name '%s': 'mvbox ps' lists those that run",
                   selector);
}

bool sandbox_select(const char *selector, struct listing *listing, bool *is_paused,
                    struct error *error)
{
    *listing = (struct listing){0};
    /* A sandbox that is resumed during one search can be in neither of its lists. */
    for (int attempt = 0; attempt < 2 && !*listing->id; attempt++)
        if (!search(selector, listing, is_paused, error))
            return false;
    return *listing->id || refuse_unknown(selector, error);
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
    struct error ignored;
    struct listing selected;
    bool is_paused;
    const char *id = selected.id;
    /* One that runs may have just been saved, and be about to end. */
    if (!sandbox_select(selector, &selected, &is_paused, error) ||
        (!is_paused && !paused_has(id, &is_paused, error)))
        return false;
    json_auto_t *ready =
        is_paused ? start_broker(configure, &(struct start_save){id}, error) : NULL;
    if (!is_paused || ready)
        return registry_find(id, listing) || refuse_unknown(id, error);
    return paused_has(id, &is_paused, &ignored) && !is_paused && registry_find(id, listing);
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
    struct error ignored;
    bool is_paused, is_running = remote_open(&remote, selector, error);
    *is_new = is_running &&
              remote_request(&remote,
                             json_pack("{s:s, s:s}", "do", "pause", "kind", save_kind_names[kind]),
                             NULL, NULL, 0, error) &&
              remote_await(&remote, error);
    if (is_running)
        supervisor_close(&remote.supervisor);
    /* Another caller may have paused it meanwhile. */
    if (!*is_new && (!paused_has(remote.listing.id, &is_paused, &ignored) || !is_paused))
        return false;
    snprintf(id, ID_LENGTH + 1, "%s",
             *is_new ? field_text(remote.answer.head, "save") : remote.listing.id);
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
