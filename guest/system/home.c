#include "guest/system/home.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/sendfile.h>

#include "base/file/io.h"
#include "guest/system/system.h"
#include "proto/tree/walk.h"

#define MAX_PAGES (512 * KIB / PAGE)

static bool copy_file(const struct walk *walk, int home)
{
    off_t size = walk->status.st_size;
    autoclose int from = walk_open(walk);
    autoclose int to = openat(home, walk->path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                              0644 | (walk->status.st_mode & 0111));
    off_t copied = 0;
    while (from >= 0 && to >= 0 && copied < size &&
           sendfile(to, from, &copied, (size_t)(size - copied)) > 0)
        continue;
    return from >= 0 && to >= 0 && copied == size;
}

static bool copy_link(const struct walk *walk, int home)
{
    char target[PATH_MAX] = "";
    return readlinkat(walk->parent, walk->name, target, sizeof target - 1) > 0 &&
           symlinkat(target, home, walk->path) == 0;
}

static bool copy_entry(const struct walk *walk, int home)
{
    mode_t mode = walk->status.st_mode;
    if (!*walk->path || (!S_ISDIR(mode) && !S_ISREG(mode) && !S_ISLNK(mode)))
        return true;
    return (S_ISDIR(mode)   ? mkdirat(home, walk->path, 0755) == 0
            : S_ISREG(mode) ? copy_file(walk, home)
                            : copy_link(walk, home)) &&
           fchownat(home, walk->path, TASK_UID, TASK_UID, AT_SYMLINK_NOFOLLOW) == 0;
}

/* Takes the entry's size from *pages_left, if it belongs in the copy of a cache and fits. */
static bool fits_cache(const struct walk *walk, uint64_t *pages_left)
{
    bool is_folder = S_ISDIR(walk->status.st_mode);
    uint64_t pages = is_folder ? 1 : (uint64_t)walk->status.st_size / PAGE + 1;
    if ((!is_folder && !S_ISREG(walk->status.st_mode)) || pages > *pages_left)
        return false;
    *pages_left -= pages;
    return true;
}

/* `pages_left` is NULL unless the source is a cache. */
static bool copy_tree(const char *home, const char *source, const char *as, uint64_t *pages_left,
                      struct error *error)
{
    autoclose int folder = open(home, O_PATH | O_DIRECTORY | O_CLOEXEC);
    struct walk walk;
    bool done = false, healthy = walk_begin(&walk, source, as, error);
    while (healthy && !done && (!pages_left || *pages_left > 0))
        healthy = (pages_left && !fits_cache(&walk, pages_left)) || copy_entry(&walk, folder)
                      ? walk_next(&walk, &done, error)
                      : fail_errno(error, "cannot copy the image's '%.200s' to the task's home%s",
                                   walk.path, errno == ENOSPC ? " (raise --disk)" : "");
    walk_end(&walk);
    return healthy;
}

bool home_fill_cache(const char *home, const char *cache, struct error *error)
{
    /* A symbolic link in the image would resolve in the agent's root. */
    return !io_is_real_folder(cache) ||
           copy_tree(home, cache, ".cache", &(uint64_t){MAX_PAGES}, error);
}

bool home_copy_all(const char *home, const char *source, struct error *error)
{
    return copy_tree(home, source, "", NULL, error);
}
