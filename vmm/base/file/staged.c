#include "base/file/staged.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>

static bool choose_name(struct staged *staged)
{
    uint64_t random;
    /* From glibc 2.41 on, getrandom() may also block signals, count processors and map memory.
     * The worker's filter permits only the system call itself. */
    if (syscall(SYS_getrandom, &random, sizeof random, 0) != sizeof random)
        return false;
    snprintf(staged->name, sizeof staged->name, STAGED_PREFIX "%016" PRIx64, random);
    return true;
}

bool staged_open(struct staged *staged, int folder, int access, mode_t mode)
{
    *staged = (struct staged){.folder = folder};
    staged->fd = openat(folder, ".", O_TMPFILE | access | O_CLOEXEC, mode);
    if (staged->fd < 0 && (errno == EOPNOTSUPP || errno == EISDIR) && choose_name(staged))
        staged->fd = openat(folder, staged->name, O_CREAT | O_EXCL | access | O_CLOEXEC, mode);
    return staged->fd >= 0;
}

static bool link_unnamed(const struct staged *staged, const char *name)
{
    /* AT_EMPTY_PATH would need a capability before Linux 6.10. */
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", staged->fd);
    return linkat(AT_FDCWD, path, staged->folder, name, AT_SYMLINK_FOLLOW) == 0;
}

static bool give_name(struct staged *staged, const char *name, enum staged_way way)
{
    struct stat status;
    if (!*staged->name) {
        if (link_unnamed(staged, name))
            return true;
        if (errno != EEXIST || way == STAGED_KEEP)
            return false;
        if (way == STAGED_SUPPLANT && unlinkat(staged->folder, name, 0) < 0 && errno != ENOENT)
            return false;
        /* If another process has taken the name in between, the rename below replaces its file. */
        if (way == STAGED_SUPPLANT && link_unnamed(staged, name))
            return true;
        if (!choose_name(staged) || !link_unnamed(staged, staged->name))
            return false;
    } else if (way == STAGED_KEEP &&
               fstatat(staged->folder, name, &status, AT_SYMLINK_NOFOLLOW) == 0) {
        /* File systems that lack O_TMPFILE tend to lack RENAME_NOREPLACE too. */
        errno = EEXIST;
        return false;
    }
    return renameat(staged->folder, staged->name, staged->folder, name) == 0;
}

bool staged_commit(struct staged *staged, const char *name, enum staged_way way)
{
    /* A network file system may report a failed write no sooner than this. */
    return give_name(staged, name, way) && close(take_fd(&staged->fd)) == 0;
}

void staged_discard(struct staged *staged)
{
    int saved = errno;
    if (staged->fd >= 0 && *staged->name)
        unlinkat(staged->folder, staged->name, 0);
    close_fd(&staged->fd);
    errno = saved;
}
