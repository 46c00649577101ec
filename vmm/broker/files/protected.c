#include "broker/files/protected.h"

#include <string.h>

#include "base/confine/spawn.h"
#include "vm/cache.h"

static void add(struct buffer *paths, const char *path)
{
    buffer_append(paths, path, strlen(path) + 1);
}

/* Adds where `path` leads, and each symbolic link on the way there. It need not exist. */
static void protect(struct buffer *paths, const char *path)
{
    if (!path || !*path)
        return;
    autofree char *names = must(strdup(path));
    autofree char *reached = *path == '/' ? must(strdup("/")) : realpath(".", NULL);
    for (char *rest, *name = strtok_r(names, "/", &rest); name && reached;
         name = strtok_r(NULL, "/", &rest)) {
        char entry[PATH_MAX];
        snprintf(entry, sizeof entry, "%s/%s", reached[1] ? reached : "", name);
        if (readlink(entry, &(char){0}, 1) >= 0)
            add(paths, entry);
        free(reached);
        reached = realpath(entry, NULL) ?: must(strdup(entry));
    }
    if (reached)
        add(paths, reached);
}

void protected_find(struct sandbox *sandbox)
{
    static const char *const own[] = {"bin/mvbox", "libexec/mvbox", "share/mvbox"};
    const struct sandbox_config *config = sandbox->config;
    struct buffer *paths = &sandbox->protected_paths;
    if (!sandbox->outputs.overwrite && !program_is_open_ended(&config->program))
        return;

    const char *name;
    json_t *tool;
    json_object_foreach (config->grants.tools, name, tool)
        protect(paths, json_string_value(tool));
    json_t *file;
    json_object_foreach (config->grants.secret_files, name, file)
        protect(paths, json_string_value(file));
    char path[PATH_MAX];
    if (config->record.alert && spawn_find(config->record.alert, path))
        protect(paths, path);
    protect(paths, config->policy_file);
    for (size_t i = 0; i < COUNT(own); i++)
        protect(paths, supervisor_path(sandbox->supervisor, own[i], path));
    if (home_find(path))
        protect(paths, path);
    cache_find_folder(path);
    protect(paths, path);
}

void protected_reserve(struct outputs *outputs, struct strings paths)
{
    while (outputs->path && outputs->overwrite && paths.next < paths.end)
        outputs_reserve_path(outputs, strings_next(&paths));
}
