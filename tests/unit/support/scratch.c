#include "tests/unit/support/scratch.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/buffer.h"
#include "base/file/io.h"
#include "tests/unit/support/require.h"

void scratch_open(struct scratch *scratch)
{
    const char *parent = getenv("TMPDIR");
    snprintf(scratch->path, sizeof scratch->path, "%s/mvbox-test-XXXXXX", parent ? parent : "/tmp");
    require(mkdtemp(scratch->path));
    scratch->fd = open(scratch->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    require(scratch->fd >= 0);
}

void scratch_close(struct scratch *scratch)
{
    scratch_empty(scratch->fd, ".");
    close_fd(&scratch->fd);
    require(rmdir(scratch->path) == 0);
}

void scratch_write(int folder, const char *path, const char *text, mode_t mode)
{
    autoclose int fd = openat(folder, path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    require(fd >= 0 && io_write_all(fd, text, strlen(text)) && fchmod(fd, mode) == 0);
}

bool scratch_holds(int folder, const char *path, const char *text)
{
    autoclose int fd = openat(folder, path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    autobuffer struct buffer contents = {0};
    return fd >= 0 && buffer_read_file(&contents, fd, MIB) && contents.size == strlen(text) &&
           memcmp(buffer_data(&contents), text, contents.size) == 0;
}

mode_t scratch_mode(int folder, const char *path)
{
    struct stat status;
    return fstatat(folder, path, &status, AT_SYMLINK_NOFOLLOW) == 0 ? status.st_mode : 0;
}

unsigned scratch_list(int folder, const char *path,
                      void (*visit)(void *owner, int parent, const char *name), void *owner)
{
    int fd = openat(folder, path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    require(fd >= 0);
    DIR *list = must(fdopendir(fd));
    unsigned count = 0;
    for (const struct dirent *entry; (entry = readdir(list));) {
        if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0)
            continue;
        count++;
        if (visit)
            visit(owner, fd, entry->d_name);
    }
    closedir(list);
    return count;
}

unsigned scratch_count(int folder, const char *path)
{
    return scratch_list(folder, path, NULL, NULL);
}

static void remove_entry(void *owner, int parent, const char *name)
{
    (void)owner;
    if (unlinkat(parent, name, 0) == 0)
        return;
    scratch_empty(parent, name);
    require(unlinkat(parent, name, AT_REMOVEDIR) == 0);
}

void scratch_empty(int folder, const char *path)
{
    scratch_list(folder, path, remove_entry, NULL);
}

int scratch_file(const void *data, size_t size)
{
    int fd = memfd_create("scratch", MFD_CLOEXEC);
    require(fd >= 0 && io_write_at(fd, data, size, 0));
    return fd;
}
