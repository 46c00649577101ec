/* Starts the monitor with this host's ports and disks as its descriptors. A port's number,
 * and a disk's serial number, is the descriptor that it stands for. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "base/confine/spawn.h"
#include "base/file/io.h"
#include "proto/monitor.h"
#include "vm/emulated/init.h"

#define READ_AHEAD_KIB 1024

static bool open_disks(int fds[MONITOR_FD_COUNT], struct error *error)
{
    for (char letter = 'a';; letter++) {
        char path[64], text[32];
        snprintf(path, sizeof path, "/sys/block/vd%c", letter);
        autoclose int disk = open(path, O_PATH | O_CLOEXEC);
        if (disk < 0)
            return true;
        io_read_text(disk, "serial", text, sizeof text);
        long number = strtol(text, NULL, 10);
        if (number < MONITOR_FD_IMAGE || number >= MONITOR_FD_COUNT)
            return fail(error, "the disk vd%c is none of the monitor's", letter);
        io_write_text(disk, "queue/read_ahead_kb", "%d", READ_AHEAD_KIB);

        snprintf(path, sizeof path, "/dev/vd%c", letter);
        fds[number] = open(path, (io_read_counter(disk, "ro", "") ? O_RDONLY : O_RDWR) | O_CLOEXEC);
        if (fds[number] < 0)
            return fail_errno(error, "cannot open %s", path);
    }
}

bool host_run_monitor(struct error *error)
{
    struct spawn spawn = {"/mvbox-vmm", (char *[]){"mvbox-vmm", NULL}, .fd_count = MONITOR_FD_COUNT,
                          .isolate = true, .cgroup = -1};
    int *fds = spawn.fds;
    for (int fd = 0; fd < MONITOR_FD_COUNT; fd++)
        fds[fd] = -1;
    fds[MONITOR_FD_KVM] = open("/dev/kvm", O_RDWR | O_CLOEXEC);
    if (fds[MONITOR_FD_KVM] < 0)
        return fail_errno(error, "QEMU does not emulate virtualization: cannot open /dev/kvm");
    for (int fd = MONITOR_FD_CONTROL; fd <= MONITOR_FD_STREAM; fd++)
        if ((fds[fd] = host_open_port(fd, error)) < 0)
            return false;
    struct child child;
    if (!open_disks(fds, error) || !spawn_start(&spawn, &child, error))
        return false;
    /* Closing this copy lets the worker see the end of the stream when the monitor exits. */
    close(fds[MONITOR_FD_STREAM]);

    int status;
    waitpid(child.pid, &status, 0);
    if (WIFSIGNALED(status)) {
        monitor_explain_status(status, error);
        struct monitor_report report = {.event = MONITOR_FAILED, .failure.code = error->code};
        memcpy(report.failure.message, error->message, strlen(error->message));
        io_write_all(fds[MONITOR_FD_CONTROL], &report, sizeof report);
    }
    /* The broker ends QEMU once it has read the last report. */
    for (;;)
        pause();
}
