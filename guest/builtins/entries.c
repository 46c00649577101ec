#include "guest/builtins/entries.h"

#include <dirent.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#define PREFIX_SIZE (sizeof METADATA_PREFIX - 1)

static char attribute_names[XATTR_LIST_MAX];

static const char *after(const char *string)
{
    return string + strlen(string) + 1;
}

/* Skips a value that is not text, and one that goes beyond the limit. */
static void read_metadata(const char *path, struct buffer *pairs)
{
    const char *end =
        attribute_names + MAX(listxattr(path, attribute_names, sizeof attribute_names), 0);
    for (const char *name = attribute_names; name < end; name = after(name)) {
        char value[METADATA_MAX_SIZE];
        if (strncmp(name, METADATA_PREFIX, PREFIX_SIZE) != 0 || !name[PREFIX_SIZE])
            continue;
        const char *key = name + PREFIX_SIZE;
        ssize_t size = getxattr(path, name, value, sizeof value);
        if (size < 0 || memchr(value, '\0', (size_t)size) ||
            pairs->size + strlen(key) + (size_t)size + 2 > METADATA_MAX_SIZE)
            continue;
        buffer_append(pairs, key, strlen(key) + 1);
        buffer_append(pairs, value, (size_t)size);
        buffer_append(pairs, "", 1);
    }
}

static bool set_metadata(int fd, const char *key, size_t key_size, const char *value)
{
    autofree char *name = NULL;
    return asprintf(&name, METADATA_PREFIX "%.*s", (int)key_size, key) >= 0 &&
           fsetxattr(fd, name, value, strlen(value), 0) == 0;
}

bool metadata_replace(int fd, char **pairs)
{
    const char *end =
        attribute_names + MAX(flistxattr(fd, attribute_names, sizeof attribute_names), 0);
    for (const char *name = attribute_names; name < end; name = after(name))
        if (strncmp(name, METADATA_PREFIX, PREFIX_SIZE) == 0 && fremovexattr(fd, name) < 0)
            return false;
    for (; *pairs; pairs++) {
        size_t key_size = strcspn(*pairs, "=");
        if (!set_metadata(fd, *pairs, key_size, *pairs + key_size + 1))
            return false;
    }
    return true;
}

bool metadata_copy(const char *from, int to)
{
    autobuffer struct buffer pairs = {0};
    read_metadata(from, &pairs);
    const char *end = buffer_data(&pairs) + pairs.size;
    for (const char *key = buffer_data(&pairs); key < end; key = after(after(key)))
        if (!set_metadata(to, key, strlen(key), after(key)))
            return false;
    return true;
}

static void append(struct buffer *entries, struct builtin_entry entry, const char *path)
{
    entry.path_size = (uint16_t)strnlen(path, PATH_MAX);
    buffer_append(entries, &entry, sizeof entry);
    buffer_append(entries, path, entry.path_size);
}

void entries_add_bare(struct buffer *entries, const char *path, enum watch_event change)
{
    append(entries, (struct builtin_entry){.change = change}, path);
}

/* The target of a link is the real path that it leads to, or its own text if it leads nowhere. */
bool entries_add(struct buffer *entries, const char *path, enum watch_event change, bool *is_folder)
{
    struct stat status, followed;
    char target[PATH_MAX];
    ssize_t target_size = 0;
    if (lstat(path, &status) < 0)
        return false;
    *is_folder = S_ISDIR(status.st_mode);
    if (S_ISLNK(status.st_mode)) {
        target_size = realpath(path, target) ? (ssize_t)strlen(target)
                                             : readlink(path, target, sizeof target);
        status = stat(path, &followed) == 0 ? followed : status;
    }
    autobuffer struct buffer metadata = {0};
    read_metadata(path, &metadata);
    const struct builtin_entry entry = {.size = status.st_size,
                                        .seconds = status.st_mtim.tv_sec,
                                        .nanoseconds = (uint32_t)status.st_mtim.tv_nsec,
                                        .mode = status.st_mode,
                                        .uid = status.st_uid,
                                        .gid = status.st_gid,
                                        .change = change,
                                        .target_size = (uint16_t)MAX(target_size, 0),
                                        .metadata_size = (uint16_t)metadata.size};
    append(entries, entry, path);
    buffer_append(entries, target, entry.target_size);
    buffer_append(entries, buffer_data(&metadata), metadata.size);
    return true;
}

static int is_child(const struct dirent *entry)
{
    return strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
}

bool each_child(const char *folder, bool (*visit)(const char *path, void *context), void *context)
{
    autofree struct dirent **children = NULL;
    int count = scandir(folder, &children, is_child, alphasort);
    bool going = count >= 0;
    for (int i = 0; i < count; i++) {
        autofree char *path = NULL;
        going = going &&
                asprintf(&path, "%s/%s", folder[1] ? folder : "", children[i]->d_name) >= 0 &&
                visit(path, context);
        free(children[i]);
    }
    return going;
}
