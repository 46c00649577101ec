#include "guest/home.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>

#include "guest/system.h"
#include "proto/tree/walk.h"

#define MAX_PAGES (512 * KIB / PAGE)

/* Symbolic links are refused, because a link in the image would resolve in the agent's root. */
static bool is_real_folder(const char *path)
{
    struct open_how how = {.flags = O_PATH | O_DIRECTORY, .resolve = RESOLVE_NO_SYMLINKS};
    autoclose int fd = (int)syscall(SYS_openat2, AT_FDCWD, path, &how, sizeof how);
    return fd >= 0;
}

static bool copy_file(const struct walk *walk, int home)
{
    off_t size = walk->status.st_size;
    autoclose int from = walk_open(walk);
    autoclose int to = openat(home, walk->path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                              0644 | (walk->status.st_mode & 0111));
    return from >= 0 && to >= 0 && sendfile(to, from, NULL, (size_t)size) == size;
}

static bool copy_entry(const struct walk *walk, int home, uint64_t *pages_left)
{
    bool is_folder = S_ISDIR(walk->status.st_mode);
    uint64_t pages = is_folder ? 1 : (uint64_t)walk->status.st_size / PAGE + 1;
    if ((!is_folder && !S_ISREG(walk->status.st_mode)) || pages > *pages_left)
        return true;
    *pages_left -= pages;
    return (is_folder ? mkdirat(home, walk->path, 0755) == 0 : copy_file(walk, home)) &&
           fchownat(home, walk->path, TASK_UID, TASK_UID, 0) == 0;
}

bool home_fill_cache(const char *home, const char *cache, struct error *error)
{
    if (!is_real_folder(cache))
        return true;
    autoclose int folder = open(home, O_PATH | O_DIRECTORY | O_CLOEXEC);
    struct walk walk;
    bool done = false, healthy = walk_begin(&walk, cache, ".cache", error);
    for (uint64_t pages_left = MAX_PAGES; healthy && !done && pages_left > 0;)
        healthy = copy_entry(&walk, folder, &pages_left)
                      ? walk_next(&walk, &done, error)
                      : fail_errno(error, "cannot copy '%.200s' to the task's home", walk.path);
    walk_end(&walk);
    return healthy;
}
