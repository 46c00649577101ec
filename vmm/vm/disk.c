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
static char features[] = "none,extent,flex_bg,uninit_bg,sparse_super,sparse_super2,dir_index,"
                         "dir_nlink,filetype,ext_attr,extra_isize,large_file,huge_file";
static char extended_options[] = "nodiscard,lazy_itable_init=1,num_backup_sb=0,root_owner=0:0";

uint64_t disk_file_size(const struct settings *settings)
{
    /* Inodes take 1/32 of the space, and Linux keeps up to 16 MiB for extent trees. */
    uint64_t tables = settings->disk / 31 + MIN(settings->disk / 32, 16 * MIB) + MIB;
    return settings->disk_backing == BACKING_HOST ? align_up(settings->disk + tables, HUGE_PAGE)
                                                  : 0;
}

static bool fail_for_space(uint64_t size, int reason, struct error *error)
{
    char folder[PATH_MAX];
    cache_find_folder(folder);
    return fail_as(error, ERROR_BUSY,
                   "cannot reserve %s in '%.200s' for the sandbox's disk (%s): lower --disk, free "
                   "some space, or set MVBOX_CACHE",
                   SIZE_TEXT(size), folder, strerror(reason));
}

/* Opens a file that is one hole. The free space is checked here already, because a fallocate() that
 * fails has filled the host's disk for a moment. */
static bool open_sparse(uint64_t size, int *fd, struct error *error)
{
    struct staged file;
    struct statvfs space;
    autoclose int folder = cache_open_folder(error);
    if (folder < 0)
        return false;
    if (fstatvfs(folder, &space) == 0 && space.f_blocks && size / space.f_frsize > space.f_bavail)
        return fail_for_space(size, ENOSPC, error);
    if (staged_open(&file, folder, O_RDWR, 0600)) {
        *fd = fcntl(file.fd, F_DUPFD_CLOEXEC, 0);
        staged_discard(&file);
    }
    if (*fd < 0)
        return fail_errno(error, "cannot create the sandbox's disk in MVBOX_CACHE");
    /* Without this flag, Btrfs needs new space for each write. Other file systems refuse it. */
    ioctl(*fd, FS_IOC_SETFLAGS, &(int){FS_NOCOW_FL});
    return ftruncate(*fd, (off_t)size) == 0 || fail_for_space(size, errno, error);
}

/* A store to a mapped hole cannot fail with ENOSPC: it would end the guest. */
static bool allocate(int fd, uint64_t size, struct error *error)
{
    int reason = posix_fallocate(fd, 0, (off_t)size);
    return reason == 0 || fail_for_space(size, reason, error);
}

int disk_reserve(const struct settings *settings, struct error *error)
{
    uint64_t size = disk_file_size(settings);
    autoclose int fd = -1;
    return open_sparse(size, &fd, error) && allocate(fd, size, error) ? take_fd(&fd) : -1;
}

static bool format(int fd, uint64_t disk, struct error *error)
{
    char inodes[24], complaint[200];
    snprintf(inodes, sizeof inodes, "%" PRIu64, MAX(disk / BYTES_PER_INODE, 1024));
    autoclose int log = memfd_create("mke2fs", MFD_CLOEXEC);
    const struct spawn spawn = {MKE2FS,
                                (char *[]){"mke2fs", "-qF", "-b4096", "-I256", "-m0", "-N", inodes,
                                           "-O", features, "-E", extended_options,
                                           "/proc/self/fd/3", NULL},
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

/* The space is reserved last, because mke2fs may zero a block by punching a hole. */
int disk_create(const struct settings *settings, struct error *error)
{
    uint64_t size = disk_file_size(settings);
    autoclose int fd = -1;
    bool made = open_sparse(size, &fd, error) && format(fd, settings->disk, error) &&
                allocate(fd, size, error);
    return made ? take_fd(&fd) : -1;
}
