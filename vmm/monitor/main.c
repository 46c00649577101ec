/* mvbox-vmm: one virtual machine, in a jail. proto/monitor.h says how it is started. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "base/confine/privilege.h"
#include "base/file/io.h"
#include "monitor/jail.h"
#include "monitor/machine.h"
#include "monitor/prefault.h"
#include "monitor/save.h"

struct monitor {
    struct monitor_launch launch;
    struct machine machine;
    struct snapshot *snapshot;
    /* Of a monitor that may be asked to save or to pause. */
    int pagemap;
    struct snapshot *fresh; /* its vCPUs as KVM made them */
    struct save *save;
};

static bool check_launch(const struct monitor_launch *launch, struct error *error)
{
    if (launch->mode > MONITOR_RESUME || launch->cpus < 1 || launch->cpus > MONITOR_MAX_CPUS ||
        launch->memory < MONITOR_MIN_MEMORY || launch->memory > MONITOR_MAX_MEMORY ||
        ((launch->flags & MONITOR_PRIVATE) && launch->mode != MONITOR_BOOT) ||
        /* A shared snapshot must hold nothing of one sandbox's disk. */
        ((launch->flags & MONITOR_DISK) &&
         (launch->mode == MONITOR_BUILD || launch->mode == MONITOR_PROFILE)))
        return fail(error, "the monitor was asked for an impossible machine");
    return true;
}

/* With CAP_SYS_ADMIN, the file would tell a monitor that is taken over where its pages lie in the
 * host's memory. */
static bool open_pagemap(struct monitor *monitor, struct error *error)
{
    if (!jail_lets_stop(&monitor->launch))
        return true;
    /* Descriptors below MONITOR_FD_COUNT have fixed meanings, even while they are closed. */
    autoclose int fd = privilege_open_without("/proc/self/pagemap", O_RDONLY, CAP_SYS_ADMIN);
    monitor->pagemap = fd < 0 ? -1 : fcntl(fd, F_DUPFD, MONITOR_FD_COUNT);
    return monitor->pagemap >= 0 || fail_errno(error, "cannot open /proc/self/pagemap");
}

static bool boot(struct monitor *monitor, struct error *error)
{
    struct machine *machine = &monitor->machine;
    struct loaded loaded;
    if (!loader_load(&loaded, &machine->memory, MONITOR_FD_KERNEL, MONITOR_FD_INITRAMFS, error))
        return false;
    close(MONITOR_FD_KERNEL);
    close(MONITOR_FD_INITRAMFS);
    return arch_boot(&machine->kvm, &machine->memory, &loaded,
                     monitor->launch.flags & MONITOR_VERBOSE, error);
}

static bool restore(struct monitor *monitor, struct error *error)
{
    struct machine *machine = &monitor->machine;
    const struct snapshot *snapshot = monitor->snapshot;
    machine->vsock.state = snapshot->header.vsock;
    machine->irqchip = snapshot->header.irqchip;
    if (!arch_restore(&machine->kvm, &machine->model, &snapshot->header.arch, snapshot->cpus,
                      error))
        return false;
    if (monitor->launch.mode == MONITOR_RESUME)
        return true;
    if (!prefault_apply(MONITOR_FD_SNAPSHOT, SNAPSHOT_USED, snapshot->header.used_runs,
                        &machine->memory, machine->kvm.cpus[0].fd, error))
        return false;
    if (monitor->launch.mode == MONITOR_RESTORE)
        close(MONITOR_FD_SNAPSHOT);
    return true;
}

/* The files are mapped before KVM gets the memory, or each mmap() would have to notify KVM. */
static bool map_memory(struct monitor *monitor, struct error *error)
{
    const struct monitor_launch *launch = &monitor->launch;
    struct memory *memory = &monitor->machine.memory;
    if (!memory_create(memory, launch->memory, MONITOR_FD_IMAGE,
                       launch->flags & MONITOR_DISK ? MONITOR_FD_DISK : -1,
                       launch->flags & MONITOR_PRIVATE, error))
        return false;
    monitor->snapshot = snapshot_new(memory, launch->cpus);
    if (launch->mode == MONITOR_RESUME || launch->flags & MONITOR_PAUSABLE) {
        monitor->save = save_new(memory);
        memory->changed = monitor->save->changed;
    }
    if (launch->mode == MONITOR_RESUME) {
        autoclose int save = MONITOR_FD_SAVE;
        autoclose int base = MONITOR_FD_SNAPSHOT;
        return save_load(monitor->save, monitor->snapshot, save, base, memory, launch->cpus, error);
    }
    return launch->mode < MONITOR_RESTORE ||
           snapshot_load(monitor->snapshot, MONITOR_FD_SNAPSHOT, memory, launch->cpus, error);
}

static bool prepare_save(struct monitor *monitor, struct error *error)
{
    if (monitor->launch.mode != MONITOR_BUILD && !(monitor->launch.flags & MONITOR_PAUSABLE))
        return true;
    monitor->fresh = snapshot_new(&monitor->machine.memory, monitor->launch.cpus);
    return arch_prepare_save(&monitor->machine.kvm, monitor->fresh->cpus, error);
}

static bool build(struct monitor *monitor, struct error *error)
{
    const struct monitor_launch *launch = &monitor->launch;
    struct machine *machine = &monitor->machine;
    if (!map_memory(monitor, error) ||
        !kvm_create(&machine->kvm, MONITOR_FD_KVM, &machine->memory, launch->cpus, error) ||
        !arch_setup_cpus(&machine->model, &machine->kvm, error) || !prepare_save(monitor, error) ||
        !(launch->mode >= MONITOR_RESTORE ? restore(monitor, error) : boot(monitor, error)))
        return false;
    close(MONITOR_FD_IMAGE);
    if (launch->flags & MONITOR_DISK)
        close(MONITOR_FD_DISK);
    close(MONITOR_FD_KVM);
    return true;
}

/* Puts the stopped machine's state into the snapshot. */
static bool take_state(struct monitor *monitor, struct error *error)
{
    struct machine *machine = &monitor->machine;
    struct snapshot *snapshot = monitor->snapshot;
    if (!monitor->fresh)
        return fail(error, "this monitor was not started to be saved");
    memcpy(snapshot->cpus, monitor->fresh->cpus, monitor->launch.cpus * sizeof *snapshot->cpus);
    snapshot->header.vsock = machine->vsock.state;
    snapshot->header.irqchip = machine->irqchip;
    return arch_save(&machine->kvm, &machine->model, &snapshot->header.arch, snapshot->cpus, error);
}

static bool write_snapshot(struct monitor *monitor, struct error *error)
{
    const struct memory *memory = &monitor->machine.memory;
    struct snapshot *snapshot = monitor->snapshot;
    if (monitor->launch.mode == MONITOR_PROFILE)
        return prefault_record(MONITOR_FD_SNAPSHOT, SNAPSHOT_USED, &snapshot->header.used_runs,
                               memory, monitor->pagemap, error) &&
               snapshot_save_state(snapshot, MONITOR_FD_SNAPSHOT, error);
    return take_state(monitor, error) &&
           snapshot_save(snapshot, MONITOR_FD_SNAPSHOT, memory, monitor->pagemap, error);
}

static bool send_save(struct monitor *monitor, struct error *error)
{
    const struct memory *memory = &monitor->machine.memory;
    struct monitor_report report = {.event = MONITOR_PAUSED};
    if (!take_state(monitor, error) || !save_survey(monitor->save, monitor->snapshot, memory,
                                                    monitor->pagemap, &report.snapshot_size, error))
        return false;
    machine_report(&report);
    if (!save_write(monitor->save, monitor->snapshot, memory, MONITOR_FD_CONTROL))
        _exit(EXIT_FAILURE);
    return true;
}

int main(void)
{
    static struct monitor monitor;
    struct monitor_report jailed = {.event = MONITOR_JAILED};
    struct error error;

    signal(SIGPIPE, SIG_IGN);
    if (!io_read_all(MONITOR_FD_CONTROL, &monitor.launch, sizeof monitor.launch)) {
        fputs("mvbox-vmm: this program is started by mvbox; try 'mvbox run --help'\n", stderr);
        return EXIT_FAILURE;
    }
    if (!check_launch(&monitor.launch, &error) || !open_pagemap(&monitor, &error) ||
        !jail_enter(&monitor.launch, &jailed.missing_layers, &error) || !build(&monitor, &error) ||
        !machine_start(&monitor.machine, &error) || !jail_seal(&monitor.launch, &error))
        machine_fail(&error);
    machine_report(&jailed);

    while (machine_run(&monitor.machine) == MONITOR_PAUSE)
        if (!send_save(&monitor, &error))
            machine_fail(&error);

    if (!write_snapshot(&monitor, &error))
        machine_fail(&error);
    machine_report(&(struct monitor_report){.event = MONITOR_SAVED,
                                            .snapshot_size = monitor.snapshot->header.file_size});
    return EXIT_SUCCESS;
}
