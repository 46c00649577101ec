#include "image/convert/adapt.h"

#include <limits.h>
#include <string.h>

#include "base/buffer.h"
#include "base/file/io.h"
#include "image/settings.h"

#define TASK_ID "1000"
#define TASK_HOME "/home/task"
#define ID_FIELD 2
#define HOME_FIELD 5 /* which a group lacks */
#define MAX_USER_FILE (16 * MIB)

/* The agent replaces these paths in the guest, so the image's own contents would be hidden. */
static const char *const replaced[] = {"proc", "sys",    "dev",       "tmp",
                                       "task", ".mvbox", "etc/hosts", "etc/resolv.conf"};

/* The agent enters these folders before the image becomes the root. An absolute link would then
 * resolve outside the image. */
static const char *const entered[] = {"etc", "home", "run", "var"};

static const struct {
    const char *path, *if_missing, *line;
} user_entries[] = {
    {"etc/passwd", "root:x:0:0:root:/root:/bin/sh\n",
     "task:x:" TASK_ID ":" TASK_ID ":task:" TASK_HOME ":/bin/sh\n"},
    {"etc/group", "root:x:0:\n", "task:x:" TASK_ID ":\n"},
};

static bool make_enterable(struct rootfs *rootfs, const char *name, struct error *error)
{
    const struct node *node = rootfs_find(rootfs, name, false);
    const struct node *folder = rootfs_find(rootfs, name, true);
    int unused;
    if (node && S_ISDIR(node->mode))
        return true;
    if (!folder || !S_ISDIR(folder->mode) || folder == &rootfs->root)
        return rootfs_add(rootfs, &(struct addition){name, S_IFDIR}, &unused, error);

    char path[ROOTFS_MAX_PATH + 1] = "", *start = path + ROOTFS_MAX_PATH;
    for (; folder != &rootfs->root; folder = folder->parent) {
        start -= strlen(folder->name) + 1;
        *start = '/';
        memcpy(start + 1, folder->name, strlen(folder->name));
    }
    return rootfs_add(rootfs, &(struct addition){name, S_IFLNK, .target = start + 1}, &unused,
                      error);
}

/* Returns where a later field of this line begins, or NULL if the line has too few. */
static const char *skip_fields(const char *line, int count)
{
    for (; count > 0; count--, line++) {
        line += strcspn(line, ":\n");
        if (*line != ':')
            return NULL;
    }
    return line;
}

/* Returns the first line that has the task's id, or NULL. */
static const char *find_task(const char *line)
{
    for (; *line; line += strcspn(line, "\n"), line += *line == '\n') {
        const char *id = skip_fields(line, ID_FIELD);
        if (id && strncmp(id, TASK_ID ":", sizeof TASK_ID) == 0)
            return line;
    }
    return NULL;
}

/* ssh, git and Node's os.userInfo() fail for a user who has no name. If the image has the user, it
 * keeps its name and shell, but gets the task's home: its own would be read-only. */
static bool add_user_entry(struct rootfs *rootfs, size_t which, struct error *error)
{
    autobuffer struct buffer given = {0};
    autoclose int old = rootfs_read(rootfs, user_entries[which].path);
    if (old < 0)
        buffer_append(&given, user_entries[which].if_missing,
                      strlen(user_entries[which].if_missing));
    else if (!buffer_read_file(&given, old, MAX_USER_FILE))
        return true;
    buffer_append(&given, "", 1);
    const char *start = buffer_data(&given), *line = find_task(start);
    const char *home = line ? skip_fields(line, HOME_FIELD) : NULL;
    if (line && !home)
        return true;

    autobuffer struct buffer text = {0};
    const char *rest = home ? home + strcspn(home, ":\n") : user_entries[which].line;
    buffer_append(&text, start, home ? (size_t)(home - start) : given.size - 1);
    if (home)
        buffer_append(&text, TASK_HOME, strlen(TASK_HOME));
    else if (text.size > 0 && start[text.size - 1] != '\n')
        buffer_append(&text, "\n", 1);
    buffer_append(&text, rest, strlen(rest));

    const struct addition entry = {user_entries[which].path, S_IFREG | 0644, .size = text.size};
    autoclose int fd = -1;
    return rootfs_add(rootfs, &entry, &fd, error) &&
           (io_write_all(fd, buffer_data(&text), text.size) ||
            fail_errno(error, "cannot write to the store of images"));
}

bool adapt_root(struct rootfs *rootfs, struct error *error)
{
    rootfs->layer++;
    for (size_t i = 0; i < COUNT(replaced); i++)
        if (!rootfs_hide(rootfs, replaced[i], false, error))
            return false;
    /* The task's home is replaced too, but starts with the caches that the image has there. */
    const struct node *home = rootfs_find(rootfs, &TASK_HOME[1], false);
    if (home && !S_ISDIR(home->mode) && !rootfs_hide(rootfs, &TASK_HOME[1], false, error))
        return false;
    for (size_t i = 0; i < COUNT(entered); i++)
        if (!make_enterable(rootfs, entered[i], error))
            return false;
    return add_user_entry(rootfs, 0, error) && add_user_entry(rootfs, 1, error);
}

bool adapt_workdir(struct rootfs *rootfs, const json_t *config, struct error *error)
{
    const char *folder = field_text(config, "WorkingDir");
    const struct addition link = {&IMAGE_WORKDIR[1], S_IFLNK, .target = folder};
    int unused;
    return !*folder || rootfs_add(rootfs, &link, &unused, error);
}

/* A task starts in /task by default, so a word that names a file of the image's WorkingDir gets its
 * full path. A program's bare name is left to PATH. */
static json_t *qualify_path(struct rootfs *rootfs, json_t *word, const char *folder,
                            bool is_program)
{
    const char *text = json_string_value(word);
    char path[PATH_MAX];
    if (!text || *text == '/' || (is_program && !strchr(text, '/')))
        return json_incref(word);
    text += strncmp(text, "./", 2) == 0 ? 2 : 0;
    bool has_slash = *folder && folder[strlen(folder) - 1] == '/';
    if (snprintf(path, sizeof path, "%s%s%s", folder, has_slash ? "" : "/", text) >= PATH_MAX)
        return json_incref(word);
    const struct node *node = rootfs_find(rootfs, path, true);
    return node && S_ISREG(node->mode) ? json_text(path) : json_incref(word);
}

static json_t *qualify_paths(struct rootfs *rootfs, const json_t *config, const char *key,
                             bool begins_command)
{
    const char *folder = json_string_value(json_object_get(config, "WorkingDir"));
    json_t *words = json_object_get(config, key), *word;
    /* Docker writes [""] for an entrypoint that has been cleared. */
    if (json_array_size(words) == 0 ||
        (json_array_size(words) == 1 && json_string_length(json_array_get(words, 0)) == 0))
        return NULL;
    json_t *qualified = must(json_array());
    size_t index;
    json_array_foreach (words, index, word)
        json_push(qualified,
                  qualify_path(rootfs, word, folder ? folder : "", begins_command && !index));
    return qualified;
}

json_t *adapt_settings(struct rootfs *rootfs, const json_t *config)
{
    json_t *variables = json_object_get(config, "Env");
    json_t *entrypoint = qualify_paths(rootfs, config, "Entrypoint", true);
    json_t *settings = settings_new();
    json_object_update_new(
        settings,
        must(json_pack("{s:O*, s:o*, s:o*}", "env", json_array_size(variables) ? variables : NULL,
                       "entrypoint", entrypoint, "cmd",
                       qualify_paths(rootfs, config, "Cmd", !entrypoint))));
    return settings;
}
