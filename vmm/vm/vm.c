#include "vm/vm.h"

#include <signal.h>
#include <string.h>
#include <sys/socket.h>

#include "base/confine/privilege.h"
#include "base/file/io.h"
#include "base/text.h"
#include "vm/emulator.h"

/* A guest that logs more is ended. A boot with --debug logs a few hundred lines. */
#define MAX_LOG_LINES 20000

void vm_show_log(const char *text, size_t size)
{
    while (size > 0) {
        const char *end = memchr(text, '\n', size);
        size_t length = end ? (size_t)(end - text) + 1 : size, shown = length;
        while (shown > 0 && (text[shown - 1] == '\n' || text[shown - 1] == '\r'))
            shown--;
        if (shown > 0)
            log_line("kernel: %.*s", (int)shown, text);
        text += length;
        size -= length;
    }
}

static void on_log(struct vm *vm, const char *text, size_t size)
{
    /* If stderr is full, the line is stored as it is without --debug. Blocking here would keep
     * deadlines from firing. */
    if (vm->show_log && poll(&(struct pollfd){STDERR_FILENO, POLLOUT, 0}, 1, 0) == 1) {
        vm_show_log(text, size);
        return;
    }
    buffer_append(&vm->log, text, size);
    if (vm->log.size > VM_LOG_SIZE)
        buffer_consume(&vm->log, vm->log.size - VM_LOG_SIZE);
}

static bool on_failure(const struct monitor_report *report, struct error *error)
{
    uint32_t code = report->failure.code;
    bool plausible = code == ERROR_IMAGE || code == ERROR_NO_KVM || code == ERROR_BUSY ||
                     code == ERROR_GUEST || code == ERROR_SNAPSHOT;
    return fail_as(error, plausible ? code : ERROR_HOST, "%.*s",
                   (int)sizeof report->failure.message - 1, report->failure.message);
}

static bool on_report(struct vm *vm, const struct monitor_report *report, struct error *error)
{
    switch (report->event) {
    case MONITOR_JAILED:
        vm->missing_layers |= report->missing_layers & LAYERS_ALL;
        vm->jailed = true;
        return true;
    case MONITOR_CONNECTED:
        vm->connected = true;
        return true;
    case MONITOR_LOG:
        on_log(vm, report->log.text, MIN(report->log.size, sizeof report->log.text));
        return ++vm->log_lines <= MAX_LOG_LINES ||
               fail_as(error, ERROR_GUEST, "the guest's kernel flooded its log");
    case MONITOR_USAGE:
        vm->usage = report->usage;
        vm->measured = true;
        return true;
    case MONITOR_SAVED:
        vm->snapshot_size = report->snapshot_size;
        vm->saved = true;
        watch_close(&vm->control);
        return true;
    case MONITOR_PAUSED:
        vm->save_left = report->snapshot_size;
        return (vm->save.see && vm->save_left > 0) ||
               fail_as(error, ERROR_GUEST, "the monitor sent a save that was not asked for");
    case MONITOR_FAILED:
        return on_failure(report, error);
    default:
        return fail_as(error, ERROR_GUEST, "the monitor sent a report of no known kind");
    }
}

static void console_ready(void *owner, short events)
{
    struct vm *vm = owner;
    char text[4096];
    (void)events;
    ssize_t size = recv(vm->console.fd, text, sizeof text, MSG_DONTWAIT);
    if (size > 0)
        on_log(vm, text, (size_t)size);
    else if (size == 0 || errno != EAGAIN)
        watch_close(&vm->console);
}

static bool explain_exit(struct vm *vm, struct error *error)
{
    if (watch_is_open(&vm->console))
        console_ready(vm, POLLIN);
    /* The signal does not change the status of a process that is already ending. */
    child_signal(&vm->process, SIGKILL);
    int status = SIGKILL;
    if (vm->parent)
        recv(*vm->parent, &status, sizeof status, 0);
    else
        status = child_wait(&vm->process);
    return monitor_explain_status(status, error);
}

/* Returns what recv() did. */
static ssize_t receive_save(struct vm *vm)
{
    static char data[256 * KIB];
    ssize_t size = recv(vm->control.fd, data, MIN(sizeof data, vm->save_left), MSG_DONTWAIT);
    if (size <= 0)
        return size;
    tap_show(&vm->save, data, (size_t)size);
    vm->save_left -= (size_t)size;
    vm->paused = vm->save_left == 0;
    if (vm->paused)
        vm->save = (struct tap){0};
    return size;
}

static void control_ready(void *owner, short events)
{
    struct vm *vm = owner;
    bool is_save = vm->save_left > 0;
    (void)events;
    ssize_t size = is_save ? receive_save(vm)
                           : recv(vm->control.fd, (char *)&vm->report + vm->report_size,
                                  sizeof vm->report - vm->report_size, MSG_DONTWAIT);
    if (size < 0 && errno == EAGAIN)
        return;
    if (size <= 0) {
        vm->failed = !explain_exit(vm, &vm->error);
    } else if (!is_save && (vm->report_size += (size_t)size) == sizeof vm->report) {
        vm->report_size = 0;
        vm->failed = !on_report(vm, &vm->report, &vm->error);
    }
    if (vm->failed)
        watch_close(&vm->control);
}

static bool start_monitor(const struct supervisor *supervisor, const struct vm_config *config,
                          struct child *child, struct error *error)
{
    struct spawn spawn = {.path = SUPERVISOR_PATH(supervisor, PATH_MONITOR),
                          .argv = (char *[]){"mvbox-vmm", NULL},
                          .fd_count = MONITOR_FD_COUNT,
                          .isolate = true,
                          .cgroup = config->cgroup,
                          .wants_pidfd = true};
    memcpy(spawn.fds, config->fds, sizeof config->fds);
    return spawn_start(&spawn, child, error);
}

bool vm_start(struct vm *vm, struct supervisor *supervisor, const struct vm_config *config,
              struct error *error)
{
    *vm = (struct vm){.show_log = config->launch.flags & MONITOR_VERBOSE};
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_errno(error, "cannot create a socket pair");
    watch_open(&vm->control, &supervisor->loop, ends[0], POLLIN, control_ready, vm);
    autoclose int theirs = ends[1];
    if (config->launch.flags & MONITOR_PAUSABLE) /* a save then takes fewer trips */
        setsockopt(theirs, SOL_SOCKET, SO_SNDBUF, &(int){MIB}, sizeof(int));

    struct vm_config full = *config;
    full.fds[STDIN_FILENO] = full.fds[STDOUT_FILENO] = full.fds[STDERR_FILENO] = -1;
    full.fds[MONITOR_FD_CONTROL] = theirs;
    /* In the emulated host the monitor is started by root, whoever started the emulator. */
    if (config->emulated && !full.launch.uid)
        full.launch.uid = EMULATED_MONITOR_UID;
    if (!io_write_all(vm->control.fd, &full.launch, sizeof full.launch))
        return fail_errno(error, "cannot write to the monitor");

    struct child child;
    int console = -1;
    full.launch.uid = config->launch.uid;
    if (config->emulated
            ? !emulator_start(supervisor, &full, &child, &console, &vm->missing_layers, error)
            : !start_monitor(supervisor, &full, &child, error))
        return false;
    vm->process = child;
    if (console >= 0)
        watch_open(&vm->console, &supervisor->loop, console, POLLIN, console_ready, vm);
    return true;
}

void vm_adopt(struct vm *vm, struct supervisor *supervisor, struct child process, const int *parent,
              int control, int console)
{
    *vm = (struct vm){process, parent, .jailed = true, .connected = true};
    watch_open(&vm->control, &supervisor->loop, control, POLLIN, control_ready, vm);
    if (console >= 0)
        watch_open(&vm->console, &supervisor->loop, console, POLLIN, console_ready, vm);
}

void vm_command(struct vm *vm, enum monitor_command command)
{
    /* A failure to send is ignored: the caller finds out when the monitor does not answer. */
    if (watch_is_open(&vm->control))
        send(vm->control.fd, &(char){(char)command}, 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

void vm_pause(struct vm *vm, struct tap tap)
{
    vm->save = tap;
    vm->paused = false;
    vm_command(vm, MONITOR_PAUSE);
}

static void close_streams(struct vm *vm)
{
    watch_close(&vm->control);
    watch_close(&vm->console);
    buffer_free(&vm->log);
}

void vm_freeze(struct vm *vm)
{
    child_signal(&vm->process, SIGSTOP);
    close_streams(vm);
}

void vm_stop(struct vm *vm)
{
    child_kill(&vm->process);
    close_streams(vm);
}
