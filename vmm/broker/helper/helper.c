#include "broker/helper/helper.h"

#include <string.h>
#include <sys/socket.h>

#include "base/file/io.h"
#include "broker/helper/privileged.h"

bool helper_start(struct sandbox *sandbox, struct error *error)
{
    struct helper *helper = &sandbox->helper;
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_errno(error, "cannot create a socket pair");
    autoclose int ours = ends[0];
    autoclose int theirs = ends[1];
    pid_t pid = fork();
    if (pid == 0) {
        close(ours);
        start_leave_standby(&sandbox->start);
        helper->pid = getpid();
        privileged_main(sandbox, theirs);
    }
    if (pid < 0)
        return fail_errno(error, "cannot start the sandbox's helper");
    *helper = (struct helper){pid, take_fd(&ours)};
    grants_wipe_secrets(&sandbox->config->grants);
    return true;
}

bool helper_ask(struct sandbox *sandbox, enum helper_request request, struct helper_call *call,
                struct error *error)
{
    struct packet packet;
    int socket = sandbox->helper.socket;
    if (!message_send(socket, &(struct message){request}, call->data, call->size, call->fds,
                      call->fd_count) ||
        !message_receive(socket, &packet, true))
        return fail_errno(error, "the sandbox's helper ended unexpectedly");
    memcpy(&call->reply, packet.data, sizeof call->reply);
    memcpy(call->fds, packet.fds, packet.fd_count * sizeof *packet.fds);
    call->fd_count = packet.fd_count;
    if (!call->reply.done)
        *error = call->reply.error;
    return call->reply.done;
}

/* The input is a file, so that a program which does not read it keeps nobody waiting. */
int helper_run(struct sandbox *sandbox, enum helper_request request, const char *name,
               const struct buffer *input, int output, struct error *error)
{
    autoclose int file = io_memory_file(buffer_data(input), input->size);
    return helper_run_on(sandbox, request, name, file, output, error);
}

int helper_run_on(struct sandbox *sandbox, enum helper_request request, const char *name, int input,
                  int output, struct error *error)
{
    int ends[2];
    if (input < 0 || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0) {
        error_set(error, ERROR_HOST, errno, "cannot prepare to start '%s'", name);
        return -1;
    }
    autoclose int ours = ends[0];
    autoclose int theirs = ends[1];
    struct helper_call call = {name, strlen(name), {input, theirs, output}, output < 0 ? 2 : 3};
    return helper_ask(sandbox, request, &call, error) ? take_fd(&ours) : -1;
}

bool helper_lend_out(struct sandbox *sandbox, uint32_t *uid, uint32_t *gid, struct error *error)
{
    struct helper_call call = {0};
    if (!helper_ask(sandbox, HELPER_LEND_OUT, &call, error))
        return false;
    sandbox->helper.has_lent_out = call.reply.uid == *uid;
    *uid = call.reply.uid;
    *gid = call.reply.gid;
    return true;
}

bool helper_reclaim_out(struct sandbox *sandbox, struct error *error)
{
    return !sandbox->helper.has_lent_out ||
           helper_ask(sandbox, HELPER_RECLAIM_OUT, &(struct helper_call){0}, error);
}

bool helper_hold_snapshot(struct sandbox *sandbox, struct error *error)
{
    const struct start *start = &sandbox->start;
    return !sandbox->config->settings.pausable ||
           helper_ask(sandbox,
                      start->from_snapshot ? HELPER_HOLD_SNAPSHOT : HELPER_HOLD_NO_SNAPSHOT,
                      &(struct helper_call){.fds = {start->snapshot}, start->from_snapshot}, error);
}

void helper_release(struct helper *helper)
{
    if (helper->pid > 0)
        close_fd(&helper->socket);
}
