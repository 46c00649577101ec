/* A running monitor, as the broker sees it: directly on KVM, or inside the emulated host. */
#pragma once

#include "base/buffer.h"
#include "base/confine/spawn.h"
#include "base/tap.h"
#include "proto/monitor.h"
#include "vm/supervisor.h"

#define VM_LOG_SIZE (8 * KIB)

struct vm_config {
    struct monitor_launch launch;
    int fds[MONITOR_FD_COUNT]; /* set from MONITOR_FD_STREAM on; -1 if the mode needs none */
    bool emulated;             /* if set, MONITOR_FD_KVM is not used */
    uint64_t host_memory;      /* the most memory that the monitor may use */
    int cgroup;
};

struct vm {
    struct child process;
    /* Of a monitor that another process has started: the socket on which that one sends its wait
     * status. It is borrowed. */
    const int *parent;
    struct watch control, console;
    struct monitor_report report; /* the report that is being received */
    size_t report_size;
    bool show_log;

    /* What the monitor has reported so far. */
    bool jailed, connected, measured, saved, failed;
    uint32_t missing_layers;
    struct monitor_usage usage;
    uint64_t snapshot_size;
    struct error error;
    unsigned log_lines;
    struct buffer log; /* the end of the kernel's log, as the guest wrote it */

    /* While a save is asked for. */
    struct tap save;    /* sees its bytes */
    uint64_t save_left; /* how many of them are still to come */
    bool paused;        /* all of them have */
};

bool vm_start(struct vm *vm, struct supervisor *supervisor, const struct vm_config *config,
              struct error *error);

/* Takes over a monitor that another process has started, and whose guest is connected. `console` is
 * -1 unless the host is emulated. */
void vm_adopt(struct vm *vm, struct supervisor *supervisor, struct child process, const int *parent,
              int control, int console);

void vm_command(struct vm *vm, enum monitor_command command);

/* Stops the guest, and has the monitor send a save to `tap`. Sets `paused` once all has come. */
void vm_pause(struct vm *vm, struct tap tap);

/* Ends the guest's running and the monitor's reports at once. KVM takes a while to destroy a VM,
 * and this lets the caller finish what is urgent before it calls vm_stop(). */
void vm_freeze(struct vm *vm);

/* Kills the monitor, and does not wait for KVM to destroy the VM. */
void vm_stop(struct vm *vm);

/* Shows lines of a kernel's log on stderr. */
void vm_show_log(const char *text, size_t size);
