#include "vm/disk.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/fs.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/statvfs.h>
#include <sys/wait.h>

#include "base/confine/spawn.h"
#include "base/file/io.h"
#include "base/text.h"
#include "vm/cache.h"

#define MKE2FS "/sbin/mke2fs"
#define BYTES_PER_INODE (8 * KIB)
/* No journal, since the disk never outlives its guest's memory. No spare superblocks and no inode
 * tables are written, so an unused disk is nearly all holes. */
#define FEATURES                                                                                   \
    "none,extent,flex_bg,uninit_bg,sparse_super,sparse_super2,dir_index,dir_nlink,filetype,"       \
    "ext_attr,extra_isize,large_file,huge_file"
#define EXTENDED_OPTIONS "nodiscard,lazy_itable_init=1,num_backup_sb=0,root_owner=0:0"

uint64_t disk_file_size(const struct settings *settings)
{
    /* Inodes take 1/32 of the space, and Linux keeps up to 16 MiB for extent trees. */
    uint64_t tables = settings->disk / 31 + MIN(settings->disk / 32, 16 * MIB) + MIB;
    return settings->disk_backing == BACKING_HOST ? align_up(settings->disk + tables, HUGE_PAGE)
                                                  : 0;
}

/* A store to a mapped hole cannot fail with ENOSPC: it would end the guest. The free space is
 * looked at first, because a failing fallocate() fills the host's disk for a moment. */
static bool allocate(int fd, uint64_t size, struct error *error)
{
    struct statvfs space;
    errno = ENOSPC;
    if (fstatvfs(fd, &space) == 0 && (!space.f_blocks || size / space.f_frsize <= space.f_bavail) &&
        (errno = posix_fallocate(fd, 0, (off_t)size)) == 0)
        return true;
    int reason = errno;
    char folder[PATH_MAX];
    cache_find_folder(folder);
    return fail_as(error, ERROR_BUSY,
                   "cannot reserve %s in '%.200s' for the sandbox's disk (%s): lower --disk, free "
                   "some space, or set MVBOX_CACHE",
                   SIZE_TEXT(size), folder, strerror(reason));
}

int disk_reserve(const struct settings *settings, struct error *error)
{
    struct staged file;
    autoclose int folder = cache_open_folder(error);
    if (folder < 0)
        return -1;
    autoclose int fd = -1;
    if (staged_open(&file, folder, O_RDWR, 0600)) {
        fd = fcntl(file.fd, F_DUPFD_CLOEXEC, 0);
        staged_discard(&file);
    }
    if (fd < 0) {
        error_set(error, ERROR_HOST, errno, "cannot create the sandbox's disk in MVBOX_CACHE");
        return -1;
    }
    /* Without this flag, Btrfs needs new space for each write. Other file systems refuse it. */
    ioctl(fd, FS_IOC_SETFLAGS, &(int){FS_NOCOW_FL});
    return allocate(fd, disk_file_size(settings), error) ? take_fd(&fd) : -1;
}

static bool format(int fd, uint64_t disk, struct error *error)
{
    char inodes[24], complaint[200];
    snprintf(inodes, sizeof inodes, "%" PRIu64, MAX(disk / BYTES_PER_INODE, 1024));
    autoclose int log = memfd_create("mke2fs", MFD_CLOEXEC);
    const struct spawn spawn = {MKE2FS,
                                (char *[]){"mke2fs", "-qF", "-b4096", "-I256", "-m0", "-N", inodes,
                                           "-O" FEATURES, "-E" EXTENDED_OPTIONS, "/proc/self/fd/3",
                                           NULL},
                                {-1, -1, log, fd},
                                .fd_count = 4,
                                .cgroup = -1,
                                /* The host's own defaults must not change the file system. */
                                .variables = (char *[]){"MKE2FS_CONFIG=/dev/null", NULL}};
    struct child child;
    int status;
    if (!spawn_start(&spawn, &child, error))
        return fail(error, "--disk-backing host needs " MKE2FS ": install e2fsprogs");
    if (waitpid(child.pid, &status, 0) == child.pid && status == 0)
        return true;
    ssize_t size = pread(log, complaint, sizeof complaint, 0);
    return fail(error, "mke2fs could not make the sandbox's disk: %.*s", (int)MAX(size - 1, 0),
                complaint);
}

int disk_create(const struct settings *settings, struct error *error)
{
    autoclose int fd = disk_reserve(settings, error);
    if (fd < 0 || !format(fd, settings->disk, error))
        return -1;
    /* mke2fs may zero a block by punching a hole. */
    errno = posix_fallocate(fd, 0, (off_t)disk_file_size(settings));
    return !errno || fail_errno(error, "cannot reserve the sandbox's disk") ? take_fd(&fd) : -1;
}
