#include "broker/guest.h"

#include <string.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <time.h>

#include "base/file/io.h"
#include "broker/sandbox.h"
#include "broker/save/saved.h"
#include "vm/disk.h"
#include "vm/emulator.h"
#include "vm/layers.h"

/* Monitor, worker, and the kernel's memory for both, page tables aside. */
#define OVERHEAD (64 * MIB)
/* The gateway, and the buffers of all its connections. */
#define NETWORK_OVERHEAD (256 * MIB)
/* A broker that serves clients: its backlog and the parts that wait, and copies of some of that. */
#define BROKER_OVERHEAD (GIB)
/* The pages of a host-backed disk that wait to be written. The host reclaims the rest. */
#define DISK_CACHE (256 * MIB)
#define MAX_BURST 1024

/* A worker that has gone is explained when its socket is read. */
static bool send_packet(struct sandbox *sandbox, const struct message *message, const char *text,
                        const int *fds, size_t fd_count, struct error *error)
{
    const struct watch *worker = &sandbox->guest.messages;
    return !watch_is_open(worker) ||
           message_send(worker->fd, message, text, strlen(text), fds, fd_count) || errno == EPIPE ||
           errno == ECONNRESET || fail_errno(error, "cannot write to the worker");
}

bool guest_send(struct sandbox *sandbox, const struct message *message, const int *fds,
                size_t fd_count, struct error *error)
{
    return send_packet(sandbox, message, "", fds, fd_count, error);
}

bool guest_send_text(struct sandbox *sandbox, enum message_type type, const char *text,
                     struct error *error)
{
    return send_packet(sandbox, &(struct message){type}, text, NULL, 0, error);
}

bool operation_begin(struct sandbox *sandbox, struct operation *operation, struct message message,
                     const int *fds, size_t fd_count, struct error *error)
{
    struct guest *guest = &sandbox->guest;
    message.operation = operation->id = message.operation ?: ++guest->last_operation;
    operation->awaits_done = message.type != MESSAGE_EXECUTE;
    operation->next = guest->operations;
    guest->operations = operation;
    return guest_send(sandbox, &message, fds, fd_count, error);
}

void operation_end(struct sandbox *sandbox, struct operation *operation)
{
    struct operation **place = &sandbox->guest.operations;
    while (*place && *place != operation)
        place = &(*place)->next;
    if (*place)
        *place = operation->next;
}

static bool on_operation_message(struct guest *guest, const struct packet *packet)
{
    struct operation *operation = guest->operations;
    while (operation && operation->id != packet->message.operation)
        operation = operation->next;
    if (!operation || operation->done)
        return false;
    if (packet->message.type != MESSAGE_DONE)
        return operation->on_message && operation->on_message(operation->owner, packet);
    if (packet->size > 0)
        snprintf(operation->failure, sizeof operation->failure, "%.300s",
                 *packet->data ? packet->data : "?");
    operation->done = operation->awaits_done;
    return operation->done;
}

static bool on_message(struct sandbox *sandbox, const struct packet *packet, struct error *error)
{
    const struct message *message = &packet->message;
    switch (message->type) {
    case MESSAGE_FAILED:
        return fail_as(error, message->code == ERROR_GUEST ? ERROR_GUEST : ERROR_HOST, "%s",
                       packet->data);
    case MESSAGE_CONFINED:
        sandbox->missing_layers |= message->missing_layers & LAYERS_ALL;
        sandbox->guest.worker_is_confined = true;
        return true;
    case MESSAGE_WITNESS:
        witness_on_report(sandbox, packet);
        return true;
    case MESSAGE_LOOPBACK:
        witness_on_port(sandbox, message->port);
        return true;
    case MESSAGE_LEAK:
        leak_scan_on_message(sandbox, packet);
        return true;
    case MESSAGE_CALL:
        return sandbox->failed || tools_on_message(sandbox, packet, error);
    default:
        return on_operation_message(&sandbox->guest, packet) ||
               fail_as(error, ERROR_GUEST, "the guest broke the protocol: it answered out of turn");
    }
}

/* The witness's reports are all taken before any output that followed them is read. Parts come in
 * runs too, and always have a message after them. */
static void messages_ready(void *owner, short events)
{
    struct sandbox *sandbox = owner;
    struct packet packet;
    struct error error;
    (void)events;
    for (size_t i = 0; i < MAX_BURST && sandbox->guest.messages.events; i++) {
        bool received = message_receive(sandbox->guest.messages.fd, &packet, false);
        if (received ? !on_message(sandbox, &packet, &error)
                     : errno != EAGAIN && !fail(&error, "the worker ended unexpectedly"))
            sandbox_fail(sandbox, &error);
        if (!received ||
            (packet.message.type != MESSAGE_WITNESS && packet.message.type != MESSAGE_PART))
            return;
    }
}

void guest_take_last_messages(struct sandbox *sandbox)
{
    const struct watch *messages = &sandbox->guest.messages;
    for (size_t i = 0; i < MAX_BURST && watch_is_open(messages) && messages->events &&
                       poll(&(struct pollfd){messages->fd, POLLIN, 0}, 1, 0) == 1;
         i++)
        messages_ready(sandbox, POLLIN);
}

void guest_adopt_worker(struct sandbox *sandbox, struct child worker, int messages, int requests)
{
    struct guest *guest = &sandbox->guest;
    guest->worker = worker;
    guest->worker_is_confined = true;
    watch_open(&guest->messages, &sandbox->supervisor->loop, messages, POLLIN, messages_ready,
               sandbox);
    egress_adopt(&sandbox->egress, sandbox, requests);
}

static bool start_worker(struct sandbox *sandbox, struct error *error)
{
    struct supervisor *supervisor = sandbox->supervisor;
    const struct outputs *outputs = &sandbox->outputs;
    int ends[2], out = outputs->path ? outputs->folder : -1;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_errno(error, "cannot create a socket pair");
    watch_open(&sandbox->guest.messages, &supervisor->loop, ends[0], POLLIN, messages_ready,
               sandbox);
    autoclose int theirs = ends[1];
    if (!io_set_nonblocking(ends[0]) || !io_set_nonblocking(sandbox->guest.stream))
        return fail_errno(error, "cannot prepare the worker's descriptors");

    /* Root's worker gives up root's power over files, so it must be the folder's owner. */
    struct message start = {MESSAGE_START, .start = {.has_out = out >= 0, outputs->overwrite}};
    start.start.is_paused = sandbox->saved != NULL;
    start.start.uid = start.start.gid = sandbox_uid(sandbox, ROLE_WORKER);
    if (start.start.uid && out >= 0 &&
        !helper_lend_out(sandbox, &start.start.uid, &start.start.gid, error))
        return false;
    sandbox->missing_layers |= geteuid() == 0 && start.start.uid == 0 ? LAYER_UID : 0;

    autoclose int gateway = -1;
    if (!egress_open(&sandbox->egress, sandbox, &gateway, error))
        return false;
    struct spawn spawn = {SUPERVISOR_PATH(supervisor, PATH_WORKER),
                          (char *[]){"mvbox-worker", NULL},
                          {-1, -1, -1, theirs, sandbox->guest.stream, out, gateway},
                          WORKER_FD_COUNT,
                          .cgroup = sandbox->cgroup.folder,
                          .wants_pidfd = true};
    return spawn_start(&spawn, &sandbox->guest.worker, error) &&
           guest_send(sandbox, &start, NULL, 0, error);
}

/* The image's pages are charged to whoever reads them first. */
static uint64_t monitor_memory(const struct resources *resources)
{
    uint64_t disk = disk_file_size(&resources->settings);
    uint64_t ram = monitor_ram_size(resources->settings.memory, resources->image.size + disk);
    return ram + (ram + disk) / 128 + resources->image.size + MIN(disk, DISK_CACHE) + OVERHEAD;
}

uint64_t guest_memory_cap(const struct sandbox *sandbox)
{
    const struct settings *settings = &sandbox->resources.settings;
    uint64_t monitor = monitor_memory(&sandbox->resources);
    /* Returned files stay in memory if --out is a tmpfs. */
    return monitor + (sandbox->outputs.path ? settings->disk : 0) +
           (grants_need_gateway(&sandbox->config->grants) ? NETWORK_OVERHEAD : 0) +
           (settings->accel == ACCEL_EMULATED ? monitor / 16 + EMULATOR_MEMORY : 0) +
           (program_is_open_ended(&sandbox->config->program) ? BROKER_OVERHEAD : 0);
}

uint32_t guest_monitor_flags(const struct settings *settings)
{
    return (settings->private ? MONITOR_PRIVATE : 0) | (settings->debug ? MONITOR_VERBOSE : 0) |
           (settings->disk_backing == BACKING_HOST ? MONITOR_DISK : 0) |
           (settings->pausable ? MONITOR_PAUSABLE : 0);
}

bool guest_launch(struct sandbox *sandbox, enum monitor_mode mode, int snapshot,
                  struct error *error)
{
    const struct resources *resources = &sandbox->resources;
    const struct settings *settings = &resources->settings;
    struct guest *guest = &sandbox->guest;
    *guest = (struct guest){0};
    sandbox->failed = false;
    if (sandbox->saved)
        guest->last_operation = (uint32_t)field_count(sandbox->saved->state, "last_operation");
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_errno(error, "cannot create a socket pair");
    guest->has_stream = true;
    guest->stream = ends[0];
    autoclose int monitor_end = ends[1];
    /* Room for a window saves trips; the host may grant less. */
    for (size_t i = 0; i < COUNT(ends); i++)
        setsockopt(ends[i], SOL_SOCKET, SO_SNDBUF, &(int){MIB}, sizeof(int));

    bool boots = mode == MONITOR_BOOT || mode == MONITOR_BUILD;
    const struct vm_config config = {
        .launch = {mode, guest_monitor_flags(settings), (uint32_t)settings->cpus,
                   .memory = settings->memory, .uid = sandbox_uid(sandbox, ROLE_MONITOR)},
        .fds = {[MONITOR_FD_STREAM] = monitor_end,
                [MONITOR_FD_KVM] = resources->kvm,
                [MONITOR_FD_IMAGE] = resources->image.fd,
                [MONITOR_FD_KERNEL] = boots ? resources->kernel : -1,
                [MONITOR_FD_INITRAMFS] = boots ? resources->initramfs : -1,
                [MONITOR_FD_SNAPSHOT] = snapshot,
                [MONITOR_FD_SAVE] = sandbox->saved ? sandbox->saved->parts[SAVE_MEMORY] : -1,
                [MONITOR_FD_DISK] = resources->disk},
        .emulated = settings->accel == ACCEL_EMULATED,
        .host_memory = monitor_memory(resources),
        .cgroup = sandbox->cgroup.folder,
    };
    sandbox->missing_layers = config.cgroup < 0 ? LAYER_CGROUP : 0;
    return vm_start(&guest->vm, sandbox->supervisor, &config, error);
}

bool guest_prepare(struct sandbox *sandbox, struct message message, int fd, struct error *error)
{
    struct operation operation = {0};
    bool answered =
        operation_begin(sandbox, &operation, message, &fd, fd >= 0, error) &&
        sandbox_await(sandbox, &operation.done, sandbox_deadline(sandbox), "start", error);
    operation_end(sandbox, &operation);
    return answered &&
           (!*operation.failure ||
            fail_as(error, ERROR_IMAGE, "the guest cannot start: %s", operation.failure));
}

static bool configure(struct sandbox *sandbox, const char *name, struct error *error)
{
    const struct settings *settings = &sandbox->resources.settings;
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    struct message message = {sandbox->saved ? MESSAGE_RESUME : MESSAGE_CONFIGURE,
                              .configure = {.seconds = now.tv_sec,
                                            .nanoseconds = now.tv_nsec,
                                            .disk = settings->disk,
                                            .pids = settings->pids}};
    struct frame_configure *frame = &message.configure;
    frame->as_user = sandbox->config->program.served;
    /* A build has a root of its own kind. */
    frame->grants_root = sandbox->config->program.grants_root && !sandbox->config->program.builds;
    snprintf(frame->hostname, sizeof frame->hostname, "%s", name);
    if (getrandom(frame->entropy, sizeof frame->entropy, 0) != sizeof frame->entropy)
        return fail_errno(error, "cannot get random bytes");
    return guest_prepare(sandbox, message, -1, error);
}

static void close_stream(struct guest *guest)
{
    if (guest->has_stream)
        close_fd(&guest->stream);
}

bool guest_assign(struct sandbox *sandbox, const char *name, struct error *error)
{
    struct guest *guest = &sandbox->guest;
    int64_t deadline = sandbox_deadline(sandbox);
    if (!guest->worker.pid && !start_worker(sandbox, error))
        return false;
    /* Whoever takes a VM from a pool may have to start another worker for it. */
    if (!sandbox->start.is_for_pool)
        close_stream(guest);
    if (!egress_start(&sandbox->egress, error) ||
        !sandbox_await(sandbox, &guest->vm.jailed, deadline, "start", error) ||
        !sandbox_await(sandbox, &guest->worker_is_confined, deadline, "start", error) ||
        (sandbox->egress.started &&
         !sandbox_await(sandbox, &sandbox->egress.ready, deadline, "start", error)))
        return false;
    sandbox->missing_layers |= guest->vm.missing_layers;
    if (sandbox->resources.settings.strict && !layers_require_all(sandbox->missing_layers, error))
        return false;
    /* The clock is read only when the guest is about to be given the time. */
    return sandbox_await(sandbox, &guest->vm.connected, deadline, "start", error) &&
           configure(sandbox, name, error) && egress_send_trust(&sandbox->egress, error) &&
           leak_scan_plant(sandbox, error);
}

bool guest_start(struct sandbox *sandbox, enum monitor_mode mode, int snapshot, const char *name,
                 struct error *error)
{
    return guest_launch(sandbox, mode, snapshot, error) && guest_assign(sandbox, name, error);
}

static void disconnect(struct sandbox *sandbox)
{
    struct guest *guest = &sandbox->guest;
    close_stream(guest);
    child_kill(&guest->worker);
    watch_close(&guest->messages);
    tools_close(&sandbox->tools);
    egress_close(&sandbox->egress);
    witness_close(&sandbox->witness);
}

void guest_stop(struct sandbox *sandbox)
{
    vm_stop(&sandbox->guest.vm);
    disconnect(sandbox);
}

void guest_freeze(struct sandbox *sandbox)
{
    vm_freeze(&sandbox->guest.vm);
    disconnect(sandbox);
}
