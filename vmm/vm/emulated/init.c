/* The first process of the emulated host. The kernel's command line names its job. */
#include "vm/emulated/init.h"

#include <fcntl.h>
#include <glob.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/reboot.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#define PORT_WAIT_MS 30000

int host_open_port(int number, struct error *error)
{
    char pattern[32];
    snprintf(pattern, sizeof pattern, "/dev/vport*p%d", number);
    autoclose int fd = -1;
    /* Until QEMU says that its end is open, a read would find the end of the stream. */
    for (int waited = 0; waited < PORT_WAIT_MS; waited++, usleep(1000)) {
        glob_t found;
        if (fd < 0 && glob(pattern, 0, NULL, &found) == 0) {
            fd = open(found.gl_pathv[0], O_RDWR | O_CLOEXEC);
            globfree(&found);
        }
        if (fd >= 0 && poll(&(struct pollfd){fd, 0, 0}, 1, 0) == 0)
            return take_fd(&fd);
    }
    error_set(error, ERROR_HOST, 0, "serial port %d did not appear", number);
    return -1;
}

bool host_enter_root(const char *folder, struct error *error)
{
    if (chdir(folder) < 0 || mount(".", "/", NULL, MS_MOVE, NULL) < 0 || chroot(".") < 0)
        return fail_errno(error, "cannot make %s the root", folder);
    return true;
}

/* The root becomes a bind mount of the initramfs, because pivot_root(), which the monitor's
 * jail uses, refuses to leave the initramfs itself. */
static bool mount_basics(struct error *error)
{
    mkdir("/dev", 0755);
    mkdir("/proc", 0755);
    mkdir("/sys", 0755);
    mkdir("/root", 0755);
    if (mount("/", "/root", NULL, MS_BIND, NULL) < 0 || !host_enter_root("/root", error) ||
        mount("dev", "/dev", "devtmpfs", 0, NULL) < 0 ||
        mount("proc", "/proc", "proc", 0, NULL) < 0 || mount("sys", "/sys", "sysfs", 0, NULL) < 0)
        return fail_errno(error, "cannot mount the basic file systems");
    close_range(0, ~0U, 0);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        open("/dev/kmsg", O_WRONLY);
    return true;
}

/* A stock kernel has KVM and its drivers as modules. Their names sort in the order of loading. */
static bool load_modules(struct error *error)
{
    glob_t found = {0};
    glob("/modules/*.ko", 0, NULL, &found);
    bool loaded = true;
    for (size_t i = 0; loaded && i < found.gl_pathc; i++) {
        autoclose int fd = open(found.gl_pathv[i], O_RDONLY | O_CLOEXEC);
        loaded = (fd >= 0 && syscall(SYS_finit_module, fd, "", 0) == 0) ||
                 fail_errno(error, "cannot load %s", found.gl_pathv[i]);
    }
    globfree(&found);
    return loaded;
}

static bool run_job(const char *name, struct error *error)
{
    static const struct {
        const char *name;
        bool (*run)(struct error *error);
    } jobs[] = {
        {"monitor", host_run_monitor},
        {"command", host_run_command},
        {"packed-command", host_run_packed_command},
    };
    for (size_t i = 0; name && i < COUNT(jobs); i++)
        if (strcmp(name, jobs[i].name) == 0)
            return jobs[i].run(error);
    return fail(error, "the kernel's command line names no job");
}

int main(void)
{
    if (getpid() != 1) {
        fputs("this program runs only inside mvbox's emulated host\n", stderr);
        return EXIT_FAILURE;
    }
    struct error error;
    if (!mount_basics(&error) || !load_modules(&error) || !run_job(getenv("job"), &error))
        fprintf(stderr, "<2>emulated host: %s\n", error.message);
    reboot(RB_AUTOBOOT);
    return EXIT_FAILURE;
}
