#include "broker/files/protected.h"

#include <string.h>

#include "base/confine/spawn.h"
#include "vm/cache.h"

/* Reserves where `path` leads, and each symbolic link on the way there. It need not exist. */
static void protect(struct outputs *outputs, const char *path)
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
            outputs_reserve_path(outputs, entry);
        free(reached);
        reached = realpath(entry, NULL) ?: must(strdup(entry));
    }
    if (reached)
        outputs_reserve_path(outputs, reached);
}

void protected_reserve(struct sandbox *sandbox)
{
    static const char *const own[] = {"bin/mvbox", "libexec/mvbox", "share/mvbox"};
    const struct sandbox_config *config = sandbox->config;
    struct outputs *outputs = &sandbox->outputs;
    if (!outputs->path || !outputs->overwrite)
        return;

    const char *name;
    json_t *tool;
    json_object_foreach (config->grants.tools, name, tool)
        protect(outputs, json_string_value(tool));
    char path[PATH_MAX];
    if (config->record.alert && spawn_find(config->record.alert, path))
        protect(outputs, path);
    protect(outputs, config->policy_file);
    for (size_t i = 0; i < COUNT(own); i++)
        protect(outputs, supervisor_path(sandbox->supervisor, own[i], path));
    if (home_find(path))
        protect(outputs, path);
    cache_find_folder(path);
    protect(outputs, path);
}
