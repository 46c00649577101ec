#include "client/launcher.h"

#include <inttypes.h>
#include <signal.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/confine/spawn.h"
#include "base/file/io.h"
#include "base/text.h"
#include "client/environment.h"
#include "proto/broker.h"
#include "proto/rpc.h"
#include "proto/worker.h"
#include "vm/cgroup.h"

#define LOAD UINT32_MAX /* the request that is not the number of a profile */
#define MAX_SETTINGS (64 * MIB)

/* A reply without a descriptor is a failure. The descriptor is a file of settings, or a pidfd. */
struct reply {
    pid_t pid; /* if set after a failure, a process that the front end must still wait for */
    struct error error;
};

/* These are set in the launcher's process only. */
static const char *mvbox_path;
static json_t *profiles;
static struct buffer pools; /* of pid_t */

static int write_json_file(const json_t *value)
{
    autobuffer struct buffer text = {0};
    json_append(&text, value, 0);
    return io_memory_file(buffer_data(&text), text.size);
}

static bool spawn_broker(const json_t *profile, int control, int request, bool is_sibling,
                         struct child *child, struct error *error)
{
    autoclose int config = write_json_file(json_object_get(profile, "config"));
    autofree char **variables = environment_select(json_object_get(profile, "variables"));
    const struct spawn spawn = {mvbox_path,
                                (char *[]){"mvbox", "broker", NULL},
                                {-1, -1, STDERR_FILENO, control, config, request},
                                BROKER_FD_COUNT,
                                .cgroup = -1,
                                .variables = variables,
                                .is_sibling = is_sibling};
    return config < 0 ? fail_errno(error, "cannot prepare to start a sandbox")
                      : spawn_start(&spawn, child, error);
}

json_t *launcher_dry_run(const json_t *config, struct error *error)
{
    json_auto_t *profile = must(json_pack("{s:o}", "config", json_copy((json_t *)config)));
    json_put(json_object_get(profile, "config"), "validate", json_true());
    autoclose int request = io_memory_file("{}", strlen("{}"));
    int ends[2];
    if (request < 0 || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0) {
        error_set(error, ERROR_HOST, errno, "cannot prepare to start a sandbox");
        return NULL;
    }
    autoclose int ours = ends[0], unused = -1;
    struct child child;
    bool started = spawn_broker(profile, ends[1], request, false, &child, error);
    close_fd(&ends[1]);
    if (!started)
        return NULL;
    json_auto_t *answer = control_receive(ours, &unused);
    waitpid(child.pid, NULL, 0);
    if (field_is(answer, "type", "checked"))
        return json_incref(answer);
    error_set(error, ERROR_USAGE, 0, "%s",
              answer ? field_text(answer, "reason") : "its broker ended unexpectedly");
    return NULL;
}

/* Only the launcher's own brokers learn the pool's name. A pool reads no request and is sent no
 * message, so one file stands for both. */
static bool start_pool(json_t *profile, struct error *error)
{
    uint64_t name;
    autoclose int nothing = io_memory_file("{}", strlen("{}"));
    if (nothing < 0 || getrandom(&name, sizeof name, 0) != sizeof name)
        return fail_errno(error, "cannot prepare to start it");
    json_put(json_object_get(profile, "config"), "pool_name", json_sprintf("%" PRIx64, name));
    json_auto_t *own = must(json_deep_copy(profile));
    json_put(json_object_get(own, "config"), "keeps_pool", json_true());
    struct child child;
    if (!spawn_broker(own, nothing, nothing, false, &child, error))
        return false;
    buffer_append(&pools, &child.pid, sizeof child.pid);
    return true;
}

/* The unused VMs of a killed pool end by themselves, and those that have been taken go on. */
static void replace_pools(void)
{
    for (pid_t pid; pools.size > 0; buffer_consume(&pools, sizeof pid)) {
        memcpy(&pid, buffer_data(&pools), sizeof pid);
        kill(pid, SIGKILL);
        waitpid(pid, NULL, 0);
    }
    size_t index;
    json_t *profile;
    struct error error;
    json_array_foreach (profiles, index, profile)
        if (field_count(json_object_get(profile, "config"), "pool") && !start_pool(profile, &error))
            log_line("a pool is left out: %s", error.message);
}

static int handle_load(launcher_loader *load, void *context, struct reply *reply)
{
    json_auto_t *loaded = must(json_array());
    json_auto_t *settings = load(context, loaded, &reply->error);
    if (!settings)
        return -1;
    int file = write_json_file(settings);
    if (file < 0) {
        error_set(&reply->error, ERROR_HOST, errno, "cannot pass the configuration on");
        return -1;
    }
    json_decref(profiles);
    profiles = json_incref(loaded);
    replace_pools();
    return file;
}

static int handle_start(uint32_t number, const struct packet *packet, struct reply *reply)
{
    const json_t *profile = json_array_get(profiles, number);
    struct child child = {0};
    bool started =
        profile && packet->fd_count == 2
            ? spawn_broker(profile, packet->fds[0], packet->fds[1], true, &child, &reply->error)
            : fail(&reply->error, "the launcher has no such profile");
    reply->pid = child.pid;
    int pidfd = started ? pidfd_open(child.pid, 0) : -1;
    if (started && pidfd < 0) {
        error_set(&reply->error, ERROR_HOST, errno, "cannot watch a sandbox's broker");
        kill(child.pid, SIGKILL);
    }
    return pidfd;
}

static _Noreturn void launcher_main(int socket, launcher_loader *load, void *context)
{
    /* A terminal sends its signals to both processes, and only the front end acts on them. */
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    prctl(PR_SET_NAME, "mvbox-launcher");
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    /* This keeps the front end, which has the same user, out of this process's memory. */
    if (prctl(PR_SET_DUMPABLE, 0) < 0)
        _exit(EXIT_ERROR);

    struct packet packet;
    uint32_t number;
    while (message_receive(socket, &packet, true) && packet.size == sizeof number) {
        struct reply reply;
        memset(&reply, 0, sizeof reply);
        memcpy(&number, packet.data, sizeof number);
        autoclose int fd = number == LOAD ? handle_load(load, context, &reply)
                                          : handle_start(number, &packet, &reply);
        packet_close_fds(&packet);
        message_send(socket, &(struct message){0}, &reply, sizeof reply, &fd, fd >= 0);
    }
    _exit(EXIT_SUCCESS);
}

bool launcher_open(struct launcher *launcher, const char *mvbox, launcher_loader *load,
                   void *context, struct error *error)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_errno(error, "cannot create a socket for the launcher");
    autoclose int ours = ends[0], theirs = ends[1];
    cgroup_make_room(); /* which works only while this process is alone in its cgroup */
    pid_t pid = fork();
    if (pid < 0)
        return fail_errno(error, "cannot start the launcher");
    if (pid == 0) {
        close_fd(&ours);
        mvbox_path = mvbox;
        launcher_main(theirs, load, context);
    }
    *launcher = (struct launcher){take_fd(&ours), pid};
    return true;
}

/* Sends a request, and waits for the reply. Returns the reply's descriptor, or -1 with an error. */
static int ask(struct launcher *launcher, uint32_t number, const int *fds, size_t fd_count,
               pid_t *pid, struct error *error)
{
    struct packet packet;
    struct reply reply;
    if (!message_send(launcher->socket, &(struct message){0}, &number, sizeof number, fds,
                      fd_count) ||
        !message_receive(launcher->socket, &packet, true)) {
        error_set(error, ERROR_HOST, errno, "cannot reach the launcher, which starts sandboxes");
        return -1;
    }
    memcpy(&reply, packet.data, sizeof reply);
    *pid = reply.pid;
    *error = reply.error;
    return packet.fd_count > 0 ? packet.fds[0] : -1;
}

json_t *launcher_load(struct launcher *launcher, struct error *error)
{
    autoclose int file = ask(launcher, LOAD, NULL, 0, &(pid_t){0}, error);
    autobuffer struct buffer text = {0};
    if (file < 0)
        return NULL;
    if (buffer_read_file(&text, file, MAX_SETTINGS))
        return must(json_loadb(buffer_data(&text), text.size, 0, NULL));
    error_set(error, ERROR_HOST, errno, "cannot read the settings that the launcher sent");
    return NULL;
}

bool launcher_start_broker(struct launcher *launcher, uint32_t profile, int control, int request,
                           struct broker_process *broker, struct error *error)
{
    /* A broker whose pidfd could not be received would be lost, so check that there is room. */
    int reserved = dup(control);
    if (reserved < 0)
        return fail_errno_as(error, ERROR_BUSY, "cannot prepare to start a sandbox");
    close_fd(&reserved);
    pid_t pid = 0;
    int pidfd = ask(launcher, profile, (int[]){control, request}, 2, &pid, error);
    if (pidfd >= 0)
        *broker = (struct broker_process){pid, pidfd};
    else if (pid > 0)
        waitpid(pid, NULL, 0);
    return pidfd >= 0;
}

void launcher_close(struct launcher *launcher)
{
    close_fd(&launcher->socket);
    waitpid(launcher->pid, NULL, 0);
}
