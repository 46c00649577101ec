#include "broker/pool/standby.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "broker/pool/offer.h"
#include "broker/sandbox.h"

#define SOCKET (STDERR_FILENO + 1)
/* The guest is idle again by then, and so has no work left over for whoever takes it. */
#define SETTLE_MS 10

/* A standby that held another's descriptors would keep that one's VM alive. */
static bool leave_pool(int socket)
{
    prctl(PR_SET_NAME, "mvbox-standby");
    prctl(PR_SET_PDEATHSIG, SIGTERM); /* which matters only until the VM is ready */
    autoclose int null = dup2(socket, SOCKET) < 0 || close_range(SOCKET + 1, ~0U, 0) < 0
                             ? -1
                             : open("/dev/null", O_RDWR);
    return dup2(null, STDIN_FILENO) >= 0 && dup2(null, STDOUT_FILENO) >= 0 && setsid() >= 0;
}

static bool restore(struct sandbox *sandbox, bool yields, struct error *error)
{
    /* The standby has no helper. It removes the cgroup itself, and the VM's uids follow from its
     * own pid. */
    sandbox->helper = (struct helper){getpid(), -1};
    sandbox->start.is_for_pool = true;
    struct cgroup *cgroup = &sandbox->cgroup;
    if (!sandbox_locate(sandbox, error) ||
        !resources_open(&sandbox->resources, sandbox->supervisor, &sandbox->config->settings,
                        error) ||
        !cgroup_create(cgroup, sandbox->resources.settings.cpus, guest_memory_cap(sandbox),
                       error) ||
        (yields && !cgroup_yield(cgroup, true, error)) || !start_restore(sandbox, "", error))
        return false;
    for (int64_t settled = now_ms() + SETTLE_MS; now_ms() < settled;)
        if (!sandbox_step(sandbox, settled, error))
            return false;
    /* Even an idle guest has timers. A stopped one catches up on them when it is taken. */
    child_signal(&sandbox->guest.vm.process, SIGSTOP);
    return !yields || cgroup_yield(cgroup, false, error);
}

static void describe(const struct sandbox *sandbox, struct offer *offer)
{
    const struct guest *guest = &sandbox->guest;
    const struct vm *vm = &guest->vm;
    *offer =
        (struct offer){{.cgroup_place = cgroup_place(&sandbox->cgroup),
                        .memory_cap = sandbox->cgroup.memory,
                        .monitor = vm->process.pid,
                        .worker = guest->worker.pid,
                        .accel = sandbox->resources.settings.accel,
                        .missing_layers = sandbox->missing_layers,
                        .warm = sandbox->start.warm,
                        .check_is_due = sandbox->start.cache.check_is_due},
                       {[POOL_FD_STANDBY] = STDIN_FILENO,
                        [POOL_FD_MONITOR] = vm->process.pidfd,
                        [POOL_FD_CONTROL] = vm->control.fd,
                        [POOL_FD_WORKER] = guest->worker.pidfd,
                        [POOL_FD_MESSAGES] = guest->messages.fd,
                        [POOL_FD_GATEWAY] = sandbox->egress.requests.fd,
                        [POOL_FD_STREAM] = guest->stream,
                        [POOL_FD_SNAPSHOT] = sandbox->start.snapshot,
                        [POOL_FD_CONSOLE] = watch_is_open(&vm->console) ? vm->console.fd : -1}};
    offer_make_key(sandbox, offer->about.key);
    memcpy(offer->about.id, sandbox->id, sizeof sandbox->id);
}

/* The standby keeps none of the VM's streams, so it reads nothing from a guest that runs a task. It
 * no longer acts on signals, since the VM may be a task's by now. */
static void await_release(struct sandbox *sandbox, struct offer *offer)
{
    struct guest *guest = &sandbox->guest;
    offer->fds[POOL_FD_STANDBY] = offer->fds[POOL_FD_MONITOR] = offer->fds[POOL_FD_WORKER] = -1;
    offer_close(offer);
    resources_close(&sandbox->resources);
    dup2(STDIN_FILENO, STDERR_FILENO);

    struct pollfd ends[] = {{SOCKET, POLLIN, 0}, {guest->vm.process.pidfd, POLLIN, 0}};
    while (!ends[0].revents) {
        if (poll(ends, COUNT(ends), -1) < 1 || !ends[1].revents)
            continue;
        int status = child_wait(&guest->vm.process);
        send(SOCKET, &status, sizeof status, MSG_NOSIGNAL);
        ends[1].fd = -1;
    }
}

void standby_main(const struct sandbox_config *config, int socket, bool yields)
{
    static struct supervisor supervisor;
    static struct sandbox sandbox;
    static struct offer offer;
    sandbox = (struct sandbox){&supervisor, config, .cgroup = {.parent = -1}};
    if (!leave_pool(socket))
        _exit(EXIT_ERROR);

    memset(offer.fds, -1, sizeof offer.fds);
    bool is_ready = supervisor_open(&supervisor, &offer.about.error) &&
                    restore(&sandbox, yields, &offer.about.error);
    if (is_ready)
        describe(&sandbox, &offer);
    if (offer_send(SOCKET, &offer) && is_ready)
        await_release(&sandbox, &offer);

    /* The pool takes this process's end as the sign that the VM's memory is free again. */
    child_signal(&sandbox.guest.vm.process, SIGKILL);
    child_signal(&sandbox.guest.worker, SIGKILL);
    while (wait(NULL) > 0)
        continue;
    cgroup_remove(&sandbox.cgroup);
    _exit(EXIT_SUCCESS);
}
