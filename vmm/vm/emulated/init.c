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

/* pivot_root(), which the monitor's jail uses, refuses to leave the initramfs itself. */
static bool mount_basics(struct error *error)
{
    mkdir("/dev", 0755);
    mkdir("/proc", 0755);
    mkdir("/sys", 0755);
    mkdir("/root", 0755);
    if (mount("/", "/root", NULL, MS_BIND, NULL) < 0 || chdir("/root") < 0 ||
        mount(".", "/", NULL, MS_MOVE, NULL) < 0 || chroot(".") < 0 ||
        mount("dev", "/dev", "devtmpfs", 0, NULL) < 0 ||
        mount("proc", "/proc", "proc", 0, NULL) < 0 || mount("sys", "/sys", "sysfs", 0, NULL) < 0)
        return fail_errno(error, "cannot mount the basic file systems");
    close_range(0, ~0U, 0);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        open("/dev/kmsg", O_WRONLY);
    return true;
}

int main(void)
{
    if (getpid() != 1) {
        fputs("this program runs only inside mvbox's emulated host\n", stderr);
        return EXIT_FAILURE;
    }
    struct error error;
    const char *job = getenv("job");
    bool for_monitor = job && strcmp(job, "monitor") == 0;
    if (!mount_basics(&error) || !(for_monitor ? host_run_monitor : host_run_command)(&error))
        fprintf(stderr, "<2>emulated host: %s\n", error.message);
    reboot(RB_AUTOBOOT);
    return EXIT_FAILURE;
}
