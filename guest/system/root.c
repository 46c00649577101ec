/* The image is mounted under an overlay, so that the agent can add mount points and a few
 * files to any image. The overlay is then made read-only. All the folders that the task may
 * write to are on one file system with the overlay's upper layer, so that they share one size
 * limit. That is a tmpfs, or else the disk that the host provides. */
#include "guest/system/root.h"

#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "base/arch.h"
#include "base/file/io.h"
#include "guest/system/home.h"

#define ROOT "/root"
#define SAFE (MS_NOSUID | MS_NODEV)
#define DEVICE_WAIT_MS 60000

struct mount_point {
    const char *source, *target, *type;
    unsigned long flags;
    const char *options;
};

static const struct mount_point early[] = {
    {"sysfs", "/sys", "sysfs", SAFE},
    {"tmpfs", "/names", "tmpfs", SAFE, "mode=755,size=1m"},
};

/* Inodes are counted in the task's memory. Large files get huge pages as they grow. */
#define TMPFS_OPTIONS "nr_inodes=0,huge=within_size"
static const struct mount_point in_memory = {"tmpfs", "/writable", "tmpfs", SAFE,
                                             "mode=755," TMPFS_OPTIONS};
static const struct mount_point shared_memory = {"tmpfs", "/writable/shm", "tmpfs", SAFE,
                                                 "mode=1777," TMPFS_OPTIONS};

/* Each source is a region of memory that the monitor has mapped from a file. */
static const struct mount_point image = {"/pmem0", "/image", "erofs", MS_RDONLY, "dax=always"};
#define DISK(dax)                                                                                  \
    "/pmem1", "/writable", "ext4", SAFE | MS_NOATIME, dax ",noinit_itable,no_prefetch_block_bitmaps"
static const struct mount_point mapped_disk = {DISK("dax=always")};
/* Linux on arm64 does no cache upkeep when it maps a page of a DAX file as code
 * (__sync_cache_and_tags). A program that is written over another could run as the old one. */
static const struct mount_point cached_disk = {DISK("dax=never")};

static const struct mount_point overlay = {
    "overlay", ROOT, "overlay", MS_NOSUID | MS_NOATIME,
    "lowerdir=/image,upperdir=/writable/upper,workdir=/writable/work,volatile"};

static const struct mount_point late[] = {
    {"proc", ROOT "/proc", "proc", SAFE | MS_NOEXEC, "hidepid=invisible"},
    {"sysfs", ROOT "/sys", "sysfs", SAFE | MS_NOEXEC},
    {"cgroup2", ROOT "/sys/fs/cgroup", "cgroup2", SAFE | MS_NOEXEC},
    {"tmpfs", ROOT "/dev", "tmpfs", MS_NOSUID | MS_NOEXEC, "mode=755"},
    {"devpts", ROOT "/dev/pts", "devpts", MS_NOSUID | MS_NOEXEC, "ptmxmode=666,mode=620,max=256"},
    {"/mvbox", ROOT OWN_FOLDER, NULL, MS_BIND},
    {"/names/hosts", ROOT "/etc/hosts", NULL, MS_BIND},
    {"/names/resolv.conf", ROOT "/etc/resolv.conf", NULL, MS_BIND},
    {"/writable/task", ROOT TASK_FOLDER, NULL, MS_BIND},
    {"/writable/home", ROOT TASK_HOME, NULL, MS_BIND},
    {"/writable/tmp", ROOT "/tmp", NULL, MS_BIND},
    {"/writable/shm", ROOT "/dev/shm", NULL, MS_BIND},
};

/* These folders must exist before the overlay and the late mounts. */
static const struct {
    const char *path;
    mode_t mode;
    uid_t owner;
} folders[] = {
    {"/writable/upper", 0755},          {"/writable/work", 0755},
    {"/writable/tmp", 01777},           {"/writable/shm", 01777},
    {"/writable/task", 0755, TASK_UID}, {"/writable/home", 0700, TASK_UID},
};

/* The only device nodes that the task can open. */
static const struct {
    const char *path;
    unsigned major, minor;
} devices[] = {
    {"/dev/null", 1, 3},   {"/dev/zero", 1, 5},    {"/dev/full", 1, 7},
    {"/dev/random", 1, 8}, {"/dev/urandom", 1, 9}, {"/dev/tty", 5, 0},
};

static const struct {
    const char *path, *target;
} links[] = {
    {"/dev/fd", "/proc/self/fd"},       {"/dev/stdin", "/proc/self/fd/0"},
    {"/dev/stdout", "/proc/self/fd/1"}, {"/dev/stderr", "/proc/self/fd/2"},
    {"/dev/ptmx", "pts/ptmx"},
};

static bool mount_all(const struct mount_point *points, size_t count, struct error *error)
{
    for (const struct mount_point *point = points; point < points + count; point++)
        if (!io_make_folders(point->target, 0755) ||
            mount(point->source, point->target, point->type, point->flags, point->options) < 0)
            return fail_errno(error, "cannot mount %s on %s", point->source, point->target);
    return true;
}

static bool make_folders(struct error *error)
{
    for (size_t i = 0; i < COUNT(folders); i++)
        if (mkdir(folders[i].path, folders[i].mode) < 0 ||
            chown(folders[i].path, folders[i].owner, folders[i].owner) < 0)
            return fail_errno(error, "cannot make %s", folders[i].path);
    return true;
}

static bool mount_region(const struct mount_point *point, struct error *error)
{
    /* The kernel sets the device up in the background. */
    char path[32], number[32], *minor;
    snprintf(path, sizeof path, "/sys/block%s/dev", point->source);
    for (int waited = 0; !io_read_text(AT_FDCWD, path, number, sizeof number); usleep(1000))
        if (waited++ == DEVICE_WAIT_MS)
            return fail(error, "the kernel did not find %s: it needs CONFIG_OF_PMEM",
                        point == &image ? "the image" : "the disk");
    unsigned long major = strtoul(number, &minor, 10);
    if (mknod(point->source, S_IFBLK | 0600, makedev(major, strtoul(minor + 1, NULL, 10))) < 0 ||
        mkdir(point->target, 0755) < 0)
        return fail_errno(error, "cannot make the device %s", point->source);

    /* The device's number appears in sysfs a moment before the device can be opened. */
    for (int waited = 0;
         mount(point->source, point->target, point->type, point->flags, point->options) < 0;
         usleep(1000))
        if (errno != ENXIO || waited++ == DEVICE_WAIT_MS)
            return fail_errno(error, "cannot mount %s",
                              point == &image ? "the image as uncompressed EROFS"
                                              : "the disk, which needs CONFIG_EXT4_FS");
    return true;
}

/* /dev/shm stays in memory beside a disk, as programs expect. */
static bool mount_writable(struct system *system, struct error *error)
{
    glob_t found;
    system->has_host_disk = glob("/sys/firmware/devicetree/base/disk@*", 0, NULL, &found) == 0;
    globfree(&found);
    if (!system->has_host_disk)
        return mount_all(&in_memory, 1, error) && make_folders(error);
    return mount_region(arch_code_is_coherent ? &mapped_disk : &cached_disk, error) &&
           make_folders(error) && mount_all(&shared_memory, 1, error);
}

/* EROFS mounts without DAX if it cannot use it. The image would then be copied into the
 * task's memory as it is read, so that is an error here. */
static bool check_dax(struct error *error)
{
    char mounts[4096];
    if (!io_read_text(AT_FDCWD, ROOT "/proc/mounts", mounts, sizeof mounts) ||
        !strstr(mounts, "dax=always"))
        return fail(error, "the image cannot be mapped in place: it needs blocks of 4096 bytes, "
                           "and a kernel with CONFIG_FS_DAX and CONFIG_ZONE_DEVICE");
    return true;
}

/* Writes a file of /names, and makes the place in /etc where it will be mounted. Returns it open
 * for appending, or -1. */
static int add_name_file(const char *name, const char *text)
{
    char path[32], place[32];
    snprintf(path, sizeof path, "/names/%s", name);
    snprintf(place, sizeof place, ROOT "/etc/%s", name);
    autoclose int fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644);
    unlink(place);
    return fd >= 0 && io_write_all(fd, text, strlen(text)) && io_make_folders(ROOT "/etc", 0755) &&
                   mknod(place, S_IFREG | 0644, 0) == 0
               ? take_fd(&fd)
               : -1;
}

static bool add_name_files(struct system *system, struct error *error)
{
    system->hosts = add_name_file("hosts", "127.0.0.1 localhost\n::1 localhost ip6-localhost\n");
    /* This is DNS_SERVER_ADDRESS. */
    autoclose int resolver = add_name_file("resolv.conf", "nameserver 198.18.0.1\n");
    return (system->hosts >= 0 && resolver >= 0) ||
           fail_errno(error, "cannot write /etc/hosts and /etc/resolv.conf");
}

static bool add_call_program(struct error *error)
{
    return (mkdir("/mvbox/bin", 0755) == 0 && link("/init", "/mvbox/bin/mvbox-call") == 0) ||
           fail_errno(error, "cannot install mvbox-call");
}

/* The decoy sockets need /run and /var/run, which an image may lack. */
static bool add_run_folder(struct error *error)
{
    return (io_make_folders(ROOT "/run", 0755) && io_make_folders(ROOT "/var", 0755) &&
            (symlink("../run", ROOT "/var/run") == 0 || errno == EEXIST)) ||
           fail_errno(error, "cannot make /run");
}

/* Programs that were written for E2B's sandboxes take this for their working directory. */
static bool add_user_link(struct error *error)
{
    return symlink(TASK_FOLDER, ROOT USER_FOLDER) == 0 || errno == EEXIST ||
           fail_errno(error, "cannot make " USER_FOLDER);
}

/* Models habitually write there. An image's own /mnt or /mnt/data stays as it is. */
static bool add_data_link(struct error *error)
{
    struct stat status;
    bool is_folder = mkdir(ROOT "/mnt", 0755) == 0 ||
                     (lstat(ROOT "/mnt", &status) == 0 && S_ISDIR(status.st_mode));
    return !is_folder || symlink(TASK_FOLDER, ROOT "/mnt/data") == 0 || errno == EEXIST ||
           fail_errno(error, "cannot make /mnt/data");
}

static bool make_devices(struct error *error)
{
    for (size_t i = 0; i < COUNT(devices); i++)
        if (mknod(devices[i].path, S_IFCHR | 0666, makedev(devices[i].major, devices[i].minor)) < 0)
            return fail_errno(error, "cannot make %s", devices[i].path);
    for (size_t i = 0; i < COUNT(links); i++)
        if (symlink(links[i].target, links[i].path) < 0)
            return fail_errno(error, "cannot make %s", links[i].path);
    return true;
}

static bool enter_root(struct system *system, struct error *error)
{
    system->writable = open("/writable", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (system->writable < 0 ||
        mount(NULL, ROOT, NULL, MS_REMOUNT | MS_BIND | MS_RDONLY | MS_NOATIME | SAFE, NULL) < 0 ||
        chroot(ROOT) < 0 || chdir("/") < 0 || !root_set_writable(OWN_FOLDER, false))
        return fail_errno(error, "cannot make the image the root");
    return true;
}

bool root_mount(struct system *system, struct error *error)
{
    return mount_all(early, COUNT(early), error) && mount_region(&image, error) &&
           mount_writable(system, error) &&
           home_fill_cache("/writable/home", "/image/home/task/.cache", error) &&
           mount_all(&overlay, 1, error) && add_name_files(system, error) &&
           add_call_program(error) && add_run_folder(error) &&
           mount_all(late, COUNT(late), error) && add_user_link(error) && add_data_link(error) &&
           check_dax(error) && enter_root(system, error) && make_devices(error);
}

bool root_set_writable(const char *mount_point, bool writable)
{
    struct mount_attr change = {.attr_set = writable ? 0 : MOUNT_ATTR_RDONLY,
                                .attr_clr = writable ? MOUNT_ATTR_RDONLY : 0};
    return mount_setattr(AT_FDCWD, mount_point, 0, &change, sizeof change) == 0;
}
