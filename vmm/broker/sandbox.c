#include "broker/sandbox.h"

#include <signal.h>
#include <string.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <time.h>

#include "base/file/io.h"
#include "base/text.h"
#include "vm/emulator.h"
#include "vm/layers.h"

/* Under root, monitor, worker and gateway each get a uid from a range that systemd and useradd
 * leave alone. It follows from the worker's pid, so no other sandbox has it. */
#define FIRST_UID 0x70000000
/* Monitor, worker, and the kernel's memory for both, page tables aside. */
#define OVERHEAD (64 * MIB)
/* The gateway, and the buffers of all its connections. */
#define NETWORK_OVERHEAD (256 * MIB)
#define MAX_BURST 1024

bool sandbox_new_id(char id[ID_LENGTH + 1], struct error *error)
{
    uint8_t bytes[ID_LENGTH / 2];
    if (getrandom(bytes, sizeof bytes, 0) != sizeof bytes)
        return fail_errno(error, "cannot get random bytes");
    text_hex(id, bytes, sizeof bytes);
    return true;
}

void sandbox_fail(struct sandbox *sandbox, const struct error *error)
{
    if (!sandbox->failed)
        sandbox->error = *error;
    sandbox->failed = true;
    sandbox->messages.events = 0;
}

void sandbox_raise(const struct sandbox *sandbox, enum source source, const char *type,
                   json_t *fields)
{
    if (sandbox->resources->events)
        events_raise(sandbox->resources->events, source, type, fields);
    else
        json_decref(fields);
}

void sandbox_raise_fault(const struct sandbox *sandbox, const struct error *error, bool started)
{
    /* Silence is no deed, and neither is a kernel that cannot boot. */
    bool died = strcmp(error->message, MONITOR_KERNEL_DIED) == 0;
    if (error->code == ERROR_GUEST && (sandbox->failed || sandbox->vm.failed) && (started || !died))
        sandbox_raise(sandbox, SOURCE_HOST, died ? "guest.died" : "guest.fault",
                      json_pack("{s:o}", "detail", json_text(error->message)));
}

/* A worker that has gone is explained when its socket is read. */
static bool was_told(bool sent, struct error *error)
{
    return sent || errno == EPIPE || errno == ECONNRESET ||
           fail_errno(error, "cannot write to the worker");
}

bool sandbox_tell(struct sandbox *sandbox, const struct message *message, const int *fds,
                  size_t fd_count, struct error *error)
{
    return !watch_is_open(&sandbox->messages) ||
           was_told(message_send(sandbox->messages.fd, message, NULL, 0, fds, fd_count), error);
}

bool sandbox_tell_text(struct sandbox *sandbox, enum message_type type, const char *text,
                       struct error *error)
{
    return !watch_is_open(&sandbox->messages) ||
           was_told(message_send(sandbox->messages.fd, &(struct message){type}, text, strlen(text),
                                 NULL, 0),
                    error);
}

bool operation_begin(struct sandbox *sandbox, struct operation *operation, struct message message,
                     const int *fds, size_t fd_count, struct error *error)
{
    message.operation = operation->id = ++sandbox->last_operation;
    operation->awaits_done = message.type != MESSAGE_EXECUTE;
    operation->next = sandbox->operations;
    sandbox->operations = operation;
    return sandbox_tell(sandbox, &message, fds, fd_count, error);
}

bool operation_tell(struct sandbox *sandbox, const struct operation *operation,
                    enum message_type type, struct error *error)
{
    return sandbox_tell(sandbox, &(struct message){type, operation->id}, NULL, 0, error);
}

void operation_end(struct sandbox *sandbox, struct operation *operation)
{
    struct operation **place = &sandbox->operations;
    while (*place && *place != operation)
        place = &(*place)->next;
    if (*place)
        *place = operation->next;
}

static bool hear_operation(struct sandbox *sandbox, const struct packet *packet)
{
    struct operation *operation = sandbox->operations;
    while (operation && operation->id != packet->message.operation)
        operation = operation->next;
    if (!operation || operation->done)
        return false;
    if (packet->message.type != MESSAGE_DONE)
        return operation->hear && operation->hear(operation->owner, packet);
    if (packet->size > 0)
        snprintf(operation->failure, sizeof operation->failure, "%.300s",
                 *packet->data ? packet->data : "?");
    operation->done = operation->awaits_done;
    return operation->done;
}

/* Sets *urgent after a message that may stop the task. */
static bool hear_worker(struct sandbox *sandbox, bool *urgent, struct error *error)
{
    struct packet packet;
    const struct message *message = &packet.message;
    if (!message_receive(sandbox->messages.fd, &packet, false))
        return errno == EAGAIN || fail(error, "the worker ended unexpectedly");

    if (message->type == MESSAGE_FAILED)
        return fail_as(error, message->code == ERROR_GUEST ? ERROR_GUEST : ERROR_HOST, "%s",
                       packet.data);
    if (message->type == MESSAGE_CONFINED && !sandbox->confined) {
        sandbox->missing_layers |= message->missing_layers & LAYERS_ALL;
        sandbox->confined = true;
        return true;
    }
    *urgent = message->type == MESSAGE_WITNESS;
    if (message->type == MESSAGE_WITNESS)
        return witness_hear(&sandbox->witness, &packet) ||
               fail_as(error, ERROR_GUEST, "the worker passed on a malformed record");
    if (message->type == MESSAGE_LOOPBACK) {
        witness_hear_port(&sandbox->witness, message->port);
        return true;
    }
    if (message->type == MESSAGE_LEAK) {
        leak_scan_hear(&sandbox->leak_scan, &packet);
        return true;
    }
    if (message->type == MESSAGE_CALL)
        return tools_hear(&sandbox->tools, &packet, error);
    return hear_operation(sandbox, &packet) ||
           fail_as(error, ERROR_GUEST, "the guest broke the protocol: it answered out of turn");
}

static void messages_ready(void *owner, short events)
{
    struct sandbox *sandbox = owner;
    struct error error;
    (void)events;
    /* The witness's records are heard ahead of the output that followed them. */
    bool urgent = true;
    for (size_t i = 0; urgent && i < MAX_BURST && !sandbox->failed; i++) {
        urgent = false;
        if (!hear_worker(sandbox, &urgent, &error))
            sandbox_fail(sandbox, &error);
    }
}

bool sandbox_step(struct sandbox *sandbox, int64_t deadline, struct error *error)
{
    if (!sandbox->failed && !sandbox->vm.failed &&
        !supervisor_step(sandbox->resources->supervisor, deadline, error))
        return false;
    if (sandbox->failed)
        *error = sandbox->error;
    else if (sandbox->vm.failed)
        *error = sandbox->vm.error;
    return !sandbox->failed && !sandbox->vm.failed;
}

bool sandbox_await(struct sandbox *sandbox, const bool *flag, int64_t deadline, const char *what,
                   struct error *error)
{
    while (!*flag) {
        if (now_ms() >= deadline)
            return fail_as(error, ERROR_GUEST, "the guest did not %s in time", what);
        if (!sandbox_step(sandbox, deadline, error))
            return false;
    }
    return true;
}

int64_t sandbox_deadline(const struct sandbox *sandbox)
{
    return now_ms() + (int64_t)sandbox->resources->settings.start_timeout_ms;
}

uid_t sandbox_uid(const struct sandbox *sandbox, enum role role)
{
    return geteuid() == 0 ? FIRST_UID + ROLES * (uid_t)sandbox->worker + role : 0;
}

static bool start_worker(struct sandbox *sandbox, int stream, int out, struct error *error)
{
    struct supervisor *supervisor = sandbox->resources->supervisor;
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_errno(error, "cannot create a socket pair");
    watch_open(&sandbox->messages, &supervisor->loop, ends[0], POLLIN, messages_ready, sandbox);
    autoclose int theirs = ends[1];
    struct stat folder;
    if (!io_set_nonblocking(ends[0]) || !io_set_nonblocking(stream) ||
        (out >= 0 && fstat(out, &folder) < 0))
        return fail_errno(error, "cannot prepare the worker's descriptors");
    autoclose int gateway = -1;
    if (!egress_open(&sandbox->egress, sandbox, &gateway, error))
        return false;

    struct spawn spawn = {SUPERVISOR_PATH(supervisor, PATH_WORKER),
                          (char *[]){"mvbox-worker", NULL},
                          {-1, -1, -1, theirs, stream, out, gateway},
                          WORKER_FD_COUNT,
                          .cgroup = sandbox->cgroup.folder};
    struct child child;
    if (!spawn_start(&spawn, &child, error))
        return false;
    sandbox->worker = child.pid;

    /* Root's worker gives up root's power over files, so it must be the folder's owner. */
    uid_t uid = sandbox_uid(sandbox, ROLE_WORKER);
    bool as_owner = uid && out >= 0;
    const struct message start = {MESSAGE_START, .start = {as_owner ? folder.st_uid : uid,
                                                           as_owner ? folder.st_gid : uid, out >= 0,
                                                           sandbox->resources->overwrite}};
    return sandbox_tell(sandbox, &start, NULL, 0, error);
}

static struct vm_plan plan_vm(const struct resources *resources, enum monitor_mode mode,
                              int snapshot)
{
    const struct settings *settings = &resources->settings;
    bool boots = mode == MONITOR_BOOT || mode == MONITOR_BUILD;
    uint64_t ram = monitor_ram_size(settings->memory, resources->image.size);
    return (struct vm_plan){
        .launch = {mode,
                   (settings->private ? MONITOR_PRIVATE : 0) |
                       (settings->debug ? MONITOR_VERBOSE : 0),
                   (uint32_t)settings->cpus, .memory = settings->memory},
        .fds = {[MONITOR_FD_KVM] = resources->kvm,
                [MONITOR_FD_IMAGE] = resources->image.fd,
                [MONITOR_FD_KERNEL] = boots ? resources->kernel : -1,
                [MONITOR_FD_INITRAMFS] = boots ? resources->initramfs : -1,
                [MONITOR_FD_SNAPSHOT] = snapshot},
        .emulated = settings->accel == ACCEL_EMULATED,
        /* The image's pages are charged to whoever reads them first. */
        .host_memory = ram + ram / 128 + resources->image.size + OVERHEAD,
    };
}

static bool start_processes(struct sandbox *sandbox, enum monitor_mode mode, int snapshot,
                            struct error *error)
{
    const struct resources *resources = sandbox->resources;
    const struct settings *settings = &resources->settings;
    struct vm_plan plan = plan_vm(resources, mode, snapshot);
    /* Returned files stay in memory if --out is a tmpfs. */
    uint64_t cap = plan.host_memory + (resources->out >= 0 ? settings->disk : 0) +
                   (grants_open_network(resources->grants) ? NETWORK_OVERHEAD : 0) +
                   (plan.emulated ? plan.host_memory / 16 + EMULATOR_MEMORY : 0);
    char id[ID_LENGTH + 1];
    if (!sandbox_new_id(id, error) ||
        !cgroup_create(&sandbox->cgroup, id, settings->cpus, cap, error))
        return false;
    sandbox->missing_layers |= sandbox->cgroup.folder < 0 ? LAYER_CGROUP : 0;

    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_errno(error, "cannot create a socket pair");
    autoclose int worker_end = ends[0];
    autoclose int monitor_end = ends[1];
    /* Room for a window saves trips; the host may grant less. */
    for (size_t i = 0; i < COUNT(ends); i++)
        setsockopt(ends[i], SOL_SOCKET, SO_SNDBUF, &(int){MIB}, sizeof(int));
    if (!start_worker(sandbox, worker_end, resources->out, error))
        return false;
    plan.launch.uid = sandbox_uid(sandbox, ROLE_MONITOR);
    plan.fds[MONITOR_FD_STREAM] = monitor_end;
    plan.cgroup = sandbox->cgroup.folder;
    return vm_start(&sandbox->vm, resources->supervisor, &plan, error) &&
           egress_start(&sandbox->egress, error);
}

bool sandbox_prepare(struct sandbox *sandbox, struct message message, int fd, struct error *error)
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
    const struct settings *settings = &sandbox->resources->settings;
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    struct message message = {MESSAGE_CONFIGURE, .configure = {.seconds = now.tv_sec,
                                                               .nanoseconds = now.tv_nsec,
                                                               .disk = settings->disk,
                                                               .pids = settings->pids}};
    struct frame_configure *frame = &message.configure;
    snprintf(frame->hostname, sizeof frame->hostname, "%s", name);
    if (getrandom(frame->entropy, sizeof frame->entropy, 0) != sizeof frame->entropy)
        return fail_errno(error, "cannot get random bytes");
    return sandbox_prepare(sandbox, message, -1, error);
}

bool sandbox_start(struct sandbox *sandbox, const struct resources *resources,
                   enum monitor_mode mode, int snapshot, const char *name, struct error *error)
{
    *sandbox = (struct sandbox){resources, .cgroup = {.folder = -1, .lifeline = -1},
                                .tools.sandbox = sandbox, .witness.sandbox = sandbox,
                                .leak_scan.sandbox = sandbox};
    int64_t deadline = sandbox_deadline(sandbox);
    if (!start_processes(sandbox, mode, snapshot, error) ||
        !sandbox_await(sandbox, &sandbox->vm.jailed, deadline, "start", error) ||
        !sandbox_await(sandbox, &sandbox->confined, deadline, "start", error) ||
        (sandbox->egress.pid &&
         !sandbox_await(sandbox, &sandbox->egress.ready, deadline, "start", error)))
        return false;
    sandbox->missing_layers |= sandbox->vm.missing_layers;
    if (resources->settings.strict && !layers_require_all(sandbox->missing_layers, error))
        return false;
    /* The time is read only when the guest is about to hear it. */
    return sandbox_await(sandbox, &sandbox->vm.connected, deadline, "start", error) &&
           configure(sandbox, name, error) && egress_send_trust(&sandbox->egress, error) &&
           leak_scan_plant(&sandbox->leak_scan, error);
}

void sandbox_destroy(struct sandbox *sandbox)
{
    if (!sandbox->resources)
        return;
    vm_stop(&sandbox->vm);
    if (sandbox->worker > 0)
        kill(sandbox->worker, SIGKILL);
    watch_close(&sandbox->messages);
    tools_close(&sandbox->tools);
    egress_close(&sandbox->egress);
    witness_close(&sandbox->witness);
    cgroup_release(&sandbox->cgroup);
    *sandbox = (struct sandbox){0};
}
