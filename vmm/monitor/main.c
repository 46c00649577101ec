/* mvbox-vmm: one virtual machine, in a jail. proto/monitor.h says how it is started. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>

#include "base/file/io.h"
#include "monitor/jail.h"
#include "monitor/machine.h"
#include "monitor/prefault.h"
#include "monitor/snapshot.h"

struct monitor {
    struct monitor_launch launch;
    struct machine machine;
    struct snapshot *snapshot; /* in every mode but MONITOR_BOOT */
    int pagemap;               /* in the modes that save */
};

static bool check_launch(const struct monitor_launch *launch, struct error *error)
{
    if (launch->mode > MONITOR_PROFILE || launch->cpus < 1 || launch->cpus > MONITOR_MAX_CPUS ||
        launch->memory < MONITOR_MIN_MEMORY || launch->memory > MONITOR_MAX_MEMORY ||
        ((launch->flags & MONITOR_PRIVATE) && launch->mode != MONITOR_BOOT))
        return fail(error, "the monitor was asked for an impossible machine");
    return true;
}

static bool open_pagemap(struct monitor *monitor, struct error *error)
{
    if (monitor->launch.mode != MONITOR_BUILD && monitor->launch.mode != MONITOR_PROFILE)
        return true;
    /* Descriptors below MONITOR_FD_COUNT have fixed meanings, even while they are closed. */
    autoclose int fd = open("/proc/self/pagemap", O_RDONLY);
    monitor->pagemap = fd < 0 ? -1 : fcntl(fd, F_DUPFD, MONITOR_FD_COUNT);
    return monitor->pagemap >= 0 || fail_errno(error, "cannot open /proc/self/pagemap");
}

static bool boot(struct monitor *monitor, struct error *error)
{
    struct machine *machine = &monitor->machine;
    struct loaded loaded;
    if (monitor->snapshot && !arch_prepare_save(&machine->kvm, monitor->snapshot->cpus, error))
        return false;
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
                      error) ||
        !prefault_apply(MONITOR_FD_SNAPSHOT, SNAPSHOT_USED, snapshot->header.used_runs,
                        &machine->memory, machine->kvm.cpus[0].fd, error))
        return false;
    if (monitor->launch.mode == MONITOR_RESTORE)
        close(MONITOR_FD_SNAPSHOT);
    return true;
}

static bool build(struct monitor *monitor, struct error *error)
{
    const struct monitor_launch *launch = &monitor->launch;
    struct machine *machine = &monitor->machine;
    bool restores = launch->mode == MONITOR_RESTORE || launch->mode == MONITOR_PROFILE;
    if (launch->mode != MONITOR_BOOT)
        monitor->snapshot = snapshot_new(launch->cpus);

    /* The snapshot is mapped before KVM gets the memory, or each mmap() would have to notify KVM.
     */
    if (!memory_create(&machine->memory, launch->memory, MONITOR_FD_IMAGE,
                       launch->flags & MONITOR_PRIVATE, error) ||
        (restores && !snapshot_load(monitor->snapshot, MONITOR_FD_SNAPSHOT, &machine->memory,
                                    launch->cpus, error)) ||
        !kvm_create(&machine->kvm, MONITOR_FD_KVM, &machine->memory, launch->cpus, error) ||
        !arch_setup_cpus(&machine->model, &machine->kvm, &machine->memory, error) ||
        !(restores ? restore(monitor, error) : boot(monitor, error)))
        return false;
    close(MONITOR_FD_IMAGE);
    close(MONITOR_FD_KVM);
    return true;
}

static bool save(struct monitor *monitor, struct error *error)
{
    struct machine *machine = &monitor->machine;
    struct snapshot *snapshot = monitor->snapshot;
    if (monitor->launch.mode == MONITOR_PROFILE)
        return prefault_record(MONITOR_FD_SNAPSHOT, SNAPSHOT_USED, &snapshot->header.used_runs,
                               &machine->memory, monitor->pagemap, error) &&
               snapshot_save_state(snapshot, MONITOR_FD_SNAPSHOT, error);
    if (monitor->launch.mode != MONITOR_BUILD)
        return fail(error, "this monitor was not started to save a snapshot");
    snapshot->header.vsock = machine->vsock.state;
    snapshot->header.irqchip = machine->irqchip;
    return arch_save(&machine->kvm, &machine->model, &snapshot->header.arch, snapshot->cpus,
                     error) &&
           snapshot_save(snapshot, MONITOR_FD_SNAPSHOT, &machine->memory, monitor->launch.cpus,
                         monitor->pagemap, error);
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
        !machine_start(&monitor.machine, &error) || !jail_seal(monitor.launch.mode, &error))
        machine_fail(&error);
    machine_report(&jailed);

    machine_run(&monitor.machine);

    if (!save(&monitor, &error))
        machine_fail(&error);
    machine_report(&(struct monitor_report){.event = MONITOR_SAVED,
                                            .snapshot_size = monitor.snapshot->header.file_size});
    return EXIT_SUCCESS;
}
