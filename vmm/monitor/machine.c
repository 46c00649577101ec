#include "monitor/machine.h"

#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/resource.h>

#include "base/file/io.h"

#define KICK_SIGNAL SIGUSR1
#define STACK_SIZE (128 * KIB)

void machine_report(const struct monitor_report *report)
{
    if (!io_write_all(MONITOR_FD_CONTROL, report, sizeof *report))
        _exit(EXIT_FAILURE);
}

void machine_fail(const struct error *error)
{
    struct monitor_report report = {.event = MONITOR_FAILED, .failure.code = error->code};
    memcpy(report.failure.message, error->message, strlen(error->message));
    machine_report(&report);
    _exit(EXIT_FAILURE);
}

/* The functions from here to cpu_main() are called with the lock held. */

static void flush_log(struct machine *machine)
{
    machine->log.event = MONITOR_LOG;
    if (machine->log.log.size > 0)
        machine_report(&machine->log);
    machine->log.log.size = 0;
}

static void append_log(struct machine *machine, const char *text, size_t size)
{
    struct monitor_report *report = &machine->log;
    for (size_t i = 0; i < size; i++) {
        report->log.text[report->log.size++] = text[i];
        if (text[i] == '\n' || report->log.size == sizeof report->log.text)
            flush_log(machine);
    }
}

static bool pump(struct machine *machine, bool readable, struct error *error)
{
    struct vsock *vsock = &machine->vsock;
    if (!vsock_pump(vsock, readable, error))
        return false;
    if (vsock->interrupt && !arch_interrupt(&machine->kvm, &machine->irqchip, error))
        return false;
    vsock->interrupt = false;

    if (vsock->state.connected && !machine->reported_connection) {
        machine_report(&(struct monitor_report){.event = MONITOR_CONNECTED});
        machine->reported_connection = true;
    }
    /* EPOLLIN and EPOLLOUT have the values of POLLIN and POLLOUT. */
    struct epoll_event event = {(uint32_t)vsock->wanted, {.fd = vsock->stream}};
    if (vsock->wanted != machine->watched &&
        epoll_ctl(machine->epoll, EPOLL_CTL_MOD, vsock->stream, &event) < 0)
        return fail_errno(error, "cannot watch the supervisor's stream");
    machine->watched = vsock->wanted;
    return true;
}

static bool serve_mmio(struct machine *machine, struct kvm_run *run, struct error *error)
{
    uint64_t address = run->mmio.phys_addr, offset = address - ARCH_VIRTIO_ADDRESS;
    if (address - machine->memory.image_address < machine->memory.image_size)
        return fail_as(error, ERROR_GUEST, MEMORY_IMAGE_WRITTEN);
    if (arch_mmio(&machine->irqchip, run))
        return true;
    if (offset >= VIRTIO_SIZE) {
        /* A kernel may probe addresses that have no device. They read as all ones, as on a PC. */
        memset(run->mmio.data, 0xff, sizeof run->mmio.data);
        return true;
    }
    uint32_t value;
    if (run->mmio.len != sizeof value || offset % sizeof value)
        return fail_as(error, ERROR_GUEST,
                       "the guest broke virtio's rules: registers are 32 bits wide");

    struct virtio *virtio = &machine->vsock.state.virtio;
    if (!run->mmio.is_write) {
        value = virtio_read(virtio, offset);
        memcpy(run->mmio.data, &value, sizeof value);
        return true;
    }
    bool kicked;
    memcpy(&value, run->mmio.data, sizeof value);
    if (offset == VIRTIO_FREE_BLOCK)
        return memory_release(&machine->memory, value, error);
    /* If the stream was waiting for the guest's buffers or credit, reading it here saves waking the
     * main thread, and then interrupting this one. */
    bool held_up = machine->vsock.state.connected && !(machine->watched & POLLIN);
    return virtio_write(virtio, offset, value, &kicked, error) &&
           (!kicked || pump(machine, held_up, error));
}

static bool serve_exit(struct machine *machine, const struct kvm_cpu *cpu, struct error *error)
{
    struct kvm_run *run = cpu->run;
    size_t size;
    const char *text = arch_serial(run, &size);
    if (text) {
        append_log(machine, text, size);
        return true;
    }
    switch (run->exit_reason) {
    case KVM_EXIT_MMIO:
        return serve_mmio(machine, run, error);
    case KVM_EXIT_SHUTDOWN:
    case KVM_EXIT_SYSTEM_EVENT:
        return fail_as(error, ERROR_GUEST, MONITOR_KERNEL_DIED);
    case KVM_EXIT_INTERNAL_ERROR:
        return fail_as(error, ERROR_GUEST, "KVM could not go on with the guest (internal error %u)",
                       run->internal.suberror);
    case KVM_EXIT_FAIL_ENTRY:
        return fail(error, "the processor refused to enter the guest (reason %#llx)",
                    run->fail_entry.hardware_entry_failure_reason);
    default:
        return arch_exit(cpu, &machine->memory, error);
    }
}

static void stay_stopped(struct machine *machine, const struct kvm_run *run)
{
    machine->stopped++;
    pthread_cond_broadcast(&machine->changed);
    while (run->immediate_exit)
        pthread_cond_wait(&machine->changed, &machine->lock);
    machine->stopped--;
}

static void *cpu_main(void *argument)
{
    const struct cpu_thread *self = argument;
    struct machine *machine = self->machine;
    struct kvm_run *run = self->cpu->run;
    struct error error;

    pthread_mutex_lock(&machine->lock);
    for (bool healthy = true; healthy;) {
        pthread_mutex_unlock(&machine->lock);
        int failure = ioctl(self->cpu->fd, KVM_RUN, 0) < 0 ? errno : 0;
        pthread_mutex_lock(&machine->lock);

        errno = failure;
        if (failure == 0)
            healthy = serve_exit(machine, self->cpu, &error);
        else if (failure == EINTR && run->immediate_exit) /* KVM has completed the last exit */
            stay_stopped(machine, run);
        else if (failure == EFAULT)
            healthy = fail(&error, "the host cannot supply a page of the guest's: is it short of "
                                   "memory or disk, or was the image or the snapshot changed?");
        else if (failure != EINTR && failure != EAGAIN)
            healthy = fail_errno(&error, "cannot run the guest");
    }
    flush_log(machine);
    machine_fail(&error);
}

static void ignore_signal(int number)
{
    (void)number;
}

bool machine_start(struct machine *machine, struct error *error)
{
    machine->vsock.memory = &machine->memory;
    machine->vsock.stream = MONITOR_FD_STREAM;
    machine->epoll = epoll_create1(0);
    struct epoll_event control = {EPOLLIN, {.fd = MONITOR_FD_CONTROL}};
    struct epoll_event stream = {0, {.fd = MONITOR_FD_STREAM}};
    if (machine->epoll < 0 || !io_set_nonblocking(MONITOR_FD_STREAM) ||
        epoll_ctl(machine->epoll, EPOLL_CTL_ADD, MONITOR_FD_CONTROL, &control) < 0 ||
        epoll_ctl(machine->epoll, EPOLL_CTL_ADD, MONITOR_FD_STREAM, &stream) < 0)
        return fail_errno(error, "cannot watch the supervisor's streams");
    sigaction(KICK_SIGNAL, &(struct sigaction){.sa_handler = ignore_signal}, NULL);

    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    pthread_mutex_init(&machine->lock, NULL);
    pthread_cond_init(&machine->changed, NULL);
    pthread_mutex_lock(&machine->lock);
    for (unsigned i = 0; i < machine->kvm.cpu_count; i++) {
        struct cpu_thread *thread = &machine->threads[i];
        *thread = (struct cpu_thread){.machine = machine, .cpu = &machine->kvm.cpus[i]};
        errno = pthread_create(&thread->thread, &attributes, cpu_main, thread);
        if (errno)
            return fail_errno(error, "cannot start a thread for vCPU %u", i);
    }
    return true;
}

static void report_usage(struct machine *machine)
{
    struct monitor_report report = {.event = MONITOR_USAGE};
    struct rusage own = {0};
    getrusage(RUSAGE_SELF, &own);
    report.usage.cpu_us = (uint64_t)((own.ru_utime.tv_sec + own.ru_stime.tv_sec) * 1000000 +
                                     own.ru_utime.tv_usec + own.ru_stime.tv_usec);
    /* The kernel counts pages only roughly, so its own peak can fall. */
    machine->peak_memory = MAX(machine->peak_memory, (uint64_t)own.ru_maxrss * KIB);
    report.usage.peak_memory = machine->peak_memory;
    kvm_measure(&machine->kvm, &report.usage);
    machine_report(&report);
}

static void stop_cpus(struct machine *machine)
{
    for (unsigned i = 0; i < machine->kvm.cpu_count; i++) {
        __atomic_store_n(&machine->kvm.cpus[i].run->immediate_exit, 1, __ATOMIC_SEQ_CST);
        pthread_kill(machine->threads[i].thread, KICK_SIGNAL);
    }
    while (machine->stopped < machine->kvm.cpu_count)
        pthread_cond_wait(&machine->changed, &machine->lock);
}

static void continue_cpus(struct machine *machine)
{
    for (unsigned i = 0; i < machine->kvm.cpu_count; i++)
        __atomic_store_n(&machine->kvm.cpus[i].run->immediate_exit, 0, __ATOMIC_SEQ_CST);
    pthread_cond_broadcast(&machine->changed);
}

/* Returns the supervisor's command, or 0. */
static char serve_supervisor(struct machine *machine, const struct epoll_event *event)
{
    struct error error;
    char command = 0;
    if (event->events & (EPOLLHUP | EPOLLERR))
        _exit(EXIT_SUCCESS);
    if (event->data.fd == MONITOR_FD_STREAM && !pump(machine, event->events & EPOLLIN, &error))
        machine_fail(&error);
    if (event->data.fd == MONITOR_FD_CONTROL && !io_read_all(MONITOR_FD_CONTROL, &command, 1))
        _exit(EXIT_SUCCESS);
    if (command == MONITOR_MEASURE)
        report_usage(machine);
    if (command == MONITOR_CONTINUE)
        continue_cpus(machine);
    return command;
}

enum monitor_command machine_run(struct machine *machine)
{
    /* The first round finds out what a restored device is waiting for. */
    struct epoll_event event = {0, {.fd = MONITOR_FD_STREAM}};
    char command;
    while ((command = serve_supervisor(machine, &event)) != MONITOR_SAVE &&
           command != MONITOR_PAUSE) {
        pthread_mutex_unlock(&machine->lock);
        while (epoll_wait(machine->epoll, &event, 1, -1) != 1)
            continue;
        pthread_mutex_lock(&machine->lock);
    }
    stop_cpus(machine);
    return command;
}
