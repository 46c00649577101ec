#include "client/environment.h"

#include <string.h>

/* The variables that a broker reads with getenv(), apart from the secrets of its policy. */
static const char *const own_names[] = {
    "HOME",          "LANG",        "PATH",        "XDG_CACHE_HOME",
    "XDG_DATA_HOME", "MVBOX_ACCEL", "MVBOX_CACHE", "MVBOX_CACHE_LIMIT",
    "MVBOX_CGROUP",  "MVBOX_HOME"};

static bool is_wanted(const char *variable, const json_t *names)
{
    size_t size = strcspn(variable, "=");
    for (size_t i = 0; i < COUNT(own_names); i++)
        if (strlen(own_names[i]) == size && memcmp(own_names[i], variable, size) == 0)
            return true;
    return json_object_getn(names, variable, size);
}

char **environment_select(const json_t *names)
{
    size_t count = 0;
    while (environ[count])
        count++;
    char **list = must(calloc(count + 1, sizeof *list)), **end = list;
    for (size_t i = 0; i < count; i++)
        if (!names || is_wanted(environ[i], names))
            *end++ = environ[i];
    return list;
}

void environment_erase(void)
{
    for (char **variable = environ; variable && *variable; variable++)
        explicit_bzero(*variable, strlen(*variable));
    clearenv();
}
