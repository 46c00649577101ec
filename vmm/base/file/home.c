#include "base/file/home.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file/io.h"

#define FOLDER_FLAGS (O_RDONLY | O_DIRECTORY | O_CLOEXEC)

int folder_open(int parent, const char *name, bool create)
{
    int fd = openat(parent, name, FOLDER_FLAGS);
    if (fd < 0 && errno == ENOENT && create &&
        (mkdirat(parent, name, 0700) == 0 || errno == EEXIST))
        fd = openat(parent, name, FOLDER_FLAGS);
    return fd;
}

json_t *folder_names(int folder)
{
    if (folder < 0)
        return must(json_object());
    autoclose int fd = folder_open(folder, ".", false);
    DIR *stream = fd < 0 ? NULL : fdopendir(fd);
    if (!stream)
        return NULL;
    take_fd(&fd);
    json_t *names = must(json_object());
    for (const struct dirent *entry; (entry = readdir(stream));)
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            json_object_set_new_nocheck(names, entry->d_name, json_null());
    closedir(stream);
    return names;
}

uint64_t folder_size(int folder, uint64_t unit)
{
    json_auto_t *names = folder_names(folder);
    uint64_t bytes = 0;
    const char *name;
    json_t *unused;
    json_object_foreach (names, name, unused) {
        struct stat status;
        if (fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) == 0)
            bytes += align_up((uint64_t)status.st_size, unit);
    }
    return bytes;
}

int folder_open_file(int folder, const char *name, int access)
{
    struct stat status;
    autoclose int fd = openat(folder, name, access | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &status) < 0)
        return -1;
    errno = S_ISDIR(status.st_mode) ? EISDIR : EINVAL;
    return S_ISREG(status.st_mode) ? take_fd(&fd) : -1;
}

int folder_read(int folder, const char *name)
{
    return folder_open_file(folder, name, O_RDONLY);
}

int folder_create_file(int folder, const char *name)
{
    return openat(folder, name, O_WRONLY | O_APPEND | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
}

const char *home_remedy(int number)
{
    switch (number) {
    case EMFILE:
    case ENFILE:
        return "raise the limit of open files (ulimit -n)";
    case ENOMEM:
        return "free some memory";
    case EFBIG:
        return "raise the limit of a file's size (ulimit -f)";
    case ENOSPC:
    case EDQUOT:
        return "free some space, as 'mvbox audit prune' does, or set MVBOX_HOME";
    default:
        return "set MVBOX_HOME to a folder that you can read and write";
    }
}

bool home_find(char path[PATH_MAX])
{
    static const struct {
        const char *variable, *suffix;
    } places[] = {{"MVBOX_HOME", ""}, {"XDG_DATA_HOME", "/mvbox"}, {"HOME", "/.local/share/mvbox"}};
    for (size_t i = 0; i < COUNT(places); i++) {
        const char *value = getenv(places[i].variable);
        if (value && *value)
            return snprintf(path, PATH_MAX, "%s%s", value, places[i].suffix) < PATH_MAX;
    }
    return false;
}

bool home_open(struct home *home, bool create, struct error *error)
{
    home->folder = home->records = -1;
    if (!home_find(home->path))
        return fail(error, "there is no place for records: set MVBOX_HOME to a folder");
    home->folder = open(home->path, FOLDER_FLAGS);
    if (home->folder < 0 && errno == ENOENT && create && io_make_folders(home->path, 0700))
        home->folder = open(home->path, FOLDER_FLAGS);
    if (home->folder >= 0)
        home->records = folder_open(home->folder, HOME_RECORDS, create);
    return home->records >= 0 || (errno == ENOENT && !create) ||
           fail_errno(error, "%s; cannot use '%s'", home_remedy(errno), home->path);
}

void home_close(struct home *home)
{
    close_fd(&home->folder);
    close_fd(&home->records);
}

bool folder_sync(int folder)
{
    json_auto_t *names = folder_names(folder);
    const char *name;
    json_t *unused;
    json_object_foreach (names, name, unused) {
        autoclose int fd = folder_read(folder, name);
        if (fd < 0 ? errno != ELOOP : fsync(fd) < 0) /* a link has no contents of its own */
            return false;
    }
    return names && fsync(folder) == 0;
}
