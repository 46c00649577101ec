/* The agent, the guest's PID 1: builds the system, connects to the host, and does what the
 * host asks. It trusts the host, and not the task. If it ends, the kernel panics, and the
 * host shows the end of the log. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <linux/vm_sockets.h>

#include "base/file/io.h"
#include "guest/build.h"
#include "guest/call.h"
#include "guest/execution/execution.h"
#include "guest/files.h"
#include "guest/network/ports.h"
#include "guest/system/decoys.h"
#include "guest/system/trust.h"
#include "proto/monitor.h"

/* Far more than the monitor sends ahead; see WINDOW in vmm/monitor/vsock.c. */
#define RECEIVE_BUFFER (4 * MIB)
#define CONNECT_SECONDS 60

struct agent {
    struct loop loop;
    struct link link;
    struct watch children;
    struct system system;
    struct executions executions;
    struct files files;
    struct network network;
    struct witness witness;
    uint32_t pause; /* the operation of a FRAME_PAUSE that is yet to be answered, or 0 */
    bool booted;
    struct error boot_error; /* sent as the answer to FRAME_CONFIGURE */
};

/* Opens the kernel's log as descriptors 0 to 4, so that no later descriptor gets those numbers. */
static void open_log(void)
{
    close_range(0, ~0U, 0);
    mknod("/kmsg", S_IFCHR | 0600, makedev(1, 11));
    for (unsigned i = 0; i < STREAM_COUNT; i++)
        open("/kmsg", O_WRONLY);
}

static void answer(struct agent *agent, uint32_t operation, bool done, const struct error *error)
{
    link_send(&agent->link, FRAME_DONE, operation, error->message,
              done ? 0 : strlen(error->message));
}

static void drain(struct agent *agent, uint32_t operation)
{
    network_drain(&agent->network);
    witness_drain(&agent->witness);
    link_send(&agent->link, FRAME_DONE, operation, NULL, 0);
}

static bool resume(struct agent *agent, const struct frame_configure *settings, struct error *error)
{
    agent->system.is_resumed = true;
    link_orphan(&agent->link);
    network_abandon(&agent->network);
    return system_renew(&agent->system, settings, error);
}

static bool handle(void *owner, const struct frame *frame, const char *payload, struct error *error)
{
    struct agent *agent = owner;
    uint32_t operation = frame->operation;
    struct frame_configure configure;
    struct frame_execute execute;
    struct frame_collect collect;
    struct frame_plant plant;
    struct terminal_size size;
    uint32_t outcome, number;
    uint16_t port;

    if (frame->type == FRAME_CONFIGURE && !agent->booted)
        answer(agent, operation, false, &agent->boot_error);
    else if (frame->type == FRAME_CONFIGURE &&
             frame_unpack(frame, payload, &configure, sizeof configure))
        answer(agent, operation, system_configure(&agent->system, &configure, error), error);
    else if (frame->type == FRAME_EXECUTE && frame_unpack(frame, payload, &execute, sizeof execute))
        return executions_start(&agent->executions, operation, &execute, error);
    else if (frame->type == FRAME_KILL)
        executions_kill(&agent->executions, operation);
    else if (frame->type == FRAME_PARK)
        answer(agent, operation, executions_park(&agent->executions, operation, error), error);
    else if (frame->type == FRAME_PUT)
        files_put(&agent->files, operation);
    else if (frame->type == FRAME_COLLECT && frame_unpack(frame, payload, &collect, sizeof collect))
        files_collect(&agent->files, operation, &collect);
    else if (frame->type == FRAME_OUTCOME && frame_unpack(frame, payload, &outcome, sizeof outcome))
        network_on_outcome(&agent->network, operation, outcome);
    else if (frame->type == FRAME_TRUST)
        trust_receive(&agent->link, operation);
    else if (frame->type == FRAME_PLANT && frame_unpack(frame, payload, &plant, sizeof plant))
        answer(agent, operation, decoys_write(&plant, &agent->system, error), error);
    else if (frame->type == FRAME_SIGNAL && frame_unpack(frame, payload, &number, sizeof number))
        executions_signal(&agent->executions, operation, (int)number);
    else if (frame->type == FRAME_RESIZE && frame_unpack(frame, payload, &size, sizeof size))
        executions_resize(&agent->executions, operation, &size);
    else if (frame->type == FRAME_DIAL && frame_unpack(frame, payload, &port, sizeof port))
        ports_dial(&agent->link, operation, port);
    else if (frame->type == FRAME_DRAIN)
        drain(agent, operation);
    else if (frame->type == FRAME_PAUSE)
        agent->pause = operation;
    else if (frame->type == FRAME_RESUME &&
             frame_unpack(frame, payload, &configure, sizeof configure))
        answer(agent, operation, resume(agent, &configure, error), error);
    else if (frame->type == FRAME_CONTINUE) {
        link_continue(&agent->link);
        return system_freeze(&agent->system, false, error);
    } else
        return fail(error, "the host sent a frame of type %u that makes no sense", frame->type);
    return true;
}

static void children_ready(void *owner, short events)
{
    struct agent *agent = owner;
    struct signalfd_siginfo information;
    (void)events;
    if (read(agent->children.fd, &information, sizeof information) > 0)
        executions_reap(&agent->executions);
}

static bool watch_children(struct agent *agent, struct error *error)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    int fd = signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC);
    if (fd < 0)
        return fail_errno(error, "cannot watch for children");
    watch_open(&agent->children, &agent->loop, fd, POLLIN, children_ready, agent);
    return true;
}

static bool connect_host(struct agent *agent, struct error *error)
{
    const struct sockaddr_vm host = {
        .svm_family = AF_VSOCK, .svm_cid = VMADDR_CID_HOST, .svm_port = MONITOR_VSOCK_PORT};
    const uint64_t size = RECEIVE_BUFFER;
    const struct timeval patience = {.tv_sec = CONNECT_SECONDS};
    autoclose int fd = socket(AF_VSOCK, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || setsockopt(fd, AF_VSOCK, SO_VM_SOCKETS_BUFFER_MAX_SIZE, &size, sizeof size) < 0 ||
        setsockopt(fd, AF_VSOCK, SO_VM_SOCKETS_BUFFER_SIZE, &size, sizeof size) < 0 ||
        setsockopt(fd, AF_VSOCK, SO_VM_SOCKETS_CONNECT_TIMEOUT, &patience, sizeof patience) < 0 ||
        connect(fd, (const struct sockaddr *)&host, sizeof host) < 0 || !io_set_nonblocking(fd))
        return fail_errno(error, "cannot connect to the host over virtio-vsock");
    link_open(&agent->link, &agent->loop, take_fd(&fd), handle, agent);
    return true;
}

/* Serves nothing but the link until the pause is over. */
static void stay_paused(struct agent *agent)
{
    struct link *link = &agent->link;
    link->is_paused = true;
    link->failed |= !system_freeze(&agent->system, true, &link->error);
    drain(agent, agent->pause);
    agent->pause = 0;
    for (link_flush(link); link->is_paused && !link->failed; link_flush(link)) {
        struct pollfd host = {link->watch.fd, link->watch.events, 0};
        if (poll(&host, 1, -1) > 0)
            link->watch.ready(link, host.revents);
    }
}

static bool serve(struct agent *agent, struct error *error)
{
    for (link_flush(&agent->link); !agent->link.failed; link_flush(&agent->link)) {
        witness_tick(&agent->witness);
        loop_once(&agent->loop, network_tick(&agent->network));
        while (agent->pause)
            stay_paused(agent);
    }
    *error = agent->link.error;
    return false;
}

int main(int count, char **words)
{
    static struct agent agent = {
        .executions = {.system = &agent.system,
                       .link = &agent.link,
                       .network = &agent.network,
                       .witness = &agent.witness},
        .witness = {.link = &agent.link},
        .files = {.link = &agent.link},
        .network = {.link = &agent.link, .loop = &agent.loop},
    };
    if (getpid() != 1)
        return strcmp(*words, BUILD_PACKER) == 0 ? build_pack_main() : call_main(count, words);
    open_log();
    signal(SIGPIPE, SIG_IGN);
    agent.booted = system_boot(&agent.system, &agent.boot_error) &&
                   witness_open(&agent.witness, &agent.loop, &agent.boot_error) &&
                   network_open(&agent.network, &agent.boot_error) &&
                   watch_children(&agent, &agent.boot_error) &&
                   executions_prepare(&agent.executions, &agent.boot_error);

    struct error error;
    if (!connect_host(&agent, &error) || !serve(&agent, &error))
        fprintf(stderr, "<2>mvbox-agent: %s\n", error.message);
    return EXIT_FAILURE;
}
