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
    /* Only a relative path among its options needs this folder, and that has its own error. */
    if (chdir(field_text(source, "folder")) < 0 && chdir("/") < 0)
        return fail_errno(error, "cannot leave the working directory");
    if (!options_load(&options, inherit_settings(&saved), error) ||
        !start_complete(&options, error))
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
    if (!paused_find(selector, &manifest, error))
        return false;
    const char *id = manifest ? field_text(manifest, "id") : selector;
    /* The name of a running sandbox may also be the beginning of a paused one's id. */
    if (manifest && registry_find(selector, listing, &ignored) &&
        strcmp(listing->name, selector) == 0 && strcmp(listing->id, id) != 0)
        return true;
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
    if (is_running) {
        supervisor_close(&remote.supervisor);
        selector = remote.listing.id; /* another caller may have paused it meanwhile */
    }
    if (!*is_new && (!paused_find(selector, &manifest, &ignored) || !manifest))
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
