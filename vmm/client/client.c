#include "client/client.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/confine/spawn.h"
#include "base/file/io.h"
#include "vm/cgroup.h"

/* More than the guest's last report, the gateway and the alerts may take together. */
#define END_MS 30000

static void note_end(struct client *client, const char *reason)
{
    snprintf(client->reason, sizeof client->reason, "%s", reason);
    client->state = CLIENT_ENDED;
    client->kill_at = MIN(client->kill_at, now_ms() + END_MS);
}

static bool hear(struct client *client)
{
    autoclose int unused = -1;
    json_auto_t *notice = control_receive(client->control.fd, &unused);
    /* A keeper that left a notice unread is reported as a reset, ahead of its last words. */
    if (!notice && errno == ECONNRESET)
        return true;
    if (!notice && errno != EAGAIN)
        watch_close(&client->control);
    client->record_bytes =
        json_object_get(notice, "bytes") ? field_count(notice, "bytes") : client->record_bytes;
    client->has_violation |= field_is(notice, "verdict", "violation");
    if (!client->facts &&
        (field_is(notice, "type", "ready") || field_is(notice, "type", "checked"))) {
        client->facts = json_incref(notice);
        client->state = MAX(client->state, CLIENT_READY);
    } else if (!client->ending && field_is(notice, "type", "ended")) {
        client->ending = json_incref(notice);
        note_end(client, field_text(notice, "reason"));
    }
    return notice;
}

/* All at once, so that its end is known by the time that a call tells of it. */
static void control_ready(void *owner, short events)
{
    struct client *client = owner;
    (void)events;
    while (watch_is_open(&client->control) && hear(client))
        continue;
}

static void process_ready(void *owner, short events)
{
    struct client *client = owner;
    int status = 0;
    control_ready(client, events);
    waitpid(client->pid, &status, 0);
    client->pid = 0;
    watch_close(&client->control);
    watch_close(&client->process);
    if (client->state == CLIENT_ENDED)
        return;
    char reason[100];
    snprintf(reason, sizeof reason, "its broker ended unexpectedly, with %s %d",
             WIFSIGNALED(status) ? "signal" : "status",
             WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status));
    note_end(client, reason);
}

bool client_open(struct client *client, struct loop *loop, const char *mvbox,
                 char *const *variables, json_t *terms, const struct buffer *request,
                 struct error *error)
{
    *client = (struct client){.kill_at = NEVER};
    autobuffer struct buffer text = {0};
    json_append(&text, terms, 0);
    json_decref(terms);
    autoclose int file = io_memory_file(buffer_data(&text), text.size);
    autoclose int choices =
        request ? io_memory_file(buffer_data(request), request->size) : io_memory_file("{}", 2);
    int ends[2];
    if (file < 0 || choices < 0 ||
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) < 0)
        return fail_errno(error, "cannot prepare to start a sandbox");
    watch_open(&client->control, loop, ends[0], POLLIN, control_ready, client);
    autoclose int theirs = ends[1];

    const struct spawn spawn = {mvbox,
                                (char *[]){"mvbox", "broker", NULL},
                                {-1, -1, STDERR_FILENO, theirs, file, choices},
                                BROKER_FD_COUNT,
                                .cgroup = -1,
                                .variables = variables};
    struct child child;
    cgroup_make_room();
    if (!spawn_start(&spawn, &child, error))
        return false;
    client->pid = child.pid;
    int process = pidfd_open(child.pid, 0);
    if (process < 0)
        return fail_errno(error, "cannot watch a sandbox's broker");
    watch_open(&client->process, loop, process, POLLIN, process_ready, client);
    return true;
}

bool client_call(struct client *client, struct rpc_stream *conduit, json_t *head, const void *data,
                 size_t size, struct error *error)
{
    json_auto_t *owned = must(head);
    int ends[2];
    if (client->state > CLIENT_READY || !watch_is_open(&client->control))
        return fail_as(error, ERROR_GUEST, "the sandbox is ending");
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) < 0)
        return fail_errno_as(error, ERROR_BUSY, "cannot reach the sandbox now");
    autoclose int theirs = ends[1];
    rpc_open(conduit, client->control.loop, ends[0]);
    rpc_send(conduit, json_incref(owned), data, size);
    rpc_flush(conduit);
    if (control_send(client->control.fd, json_pack("{s:s}", "type", "call"), theirs) ||
        errno == EPIPE || errno == ECONNRESET)
        return true;
    error_set(error, ERROR_BUSY, errno, "cannot reach the sandbox now");
    rpc_close(conduit);
    return false;
}

void client_end(struct client *client, bool timed_out, const char *reason)
{
    if (client->state > CLIENT_READY || client->pid == 0)
        return;
    snprintf(client->reason, sizeof client->reason, "%s", reason);
    json_t *notice =
        json_pack("{s:s, s:s, s:b}", "type", "end", "reason", reason, "timed_out", timed_out);
    /* A keeper that is starting hears only signals. */
    if (!control_send(watch_is_open(&client->control) ? client->control.fd : -1, notice, -1) ||
        client->state == CLIENT_STARTING)
        kill(client->pid, SIGTERM);
    client->state = CLIENT_ENDING;
    client->kill_at = now_ms() + END_MS;
}

int64_t client_tick(struct client *client)
{
    if (client->pid > 0 && now_ms() >= client->kill_at) {
        kill(client->pid, SIGKILL);
        client->kill_at = NEVER;
    }
    return client->pid > 0 ? client->kill_at : NEVER;
}

void client_wait(struct client *client)
{
    while (watch_is_open(&client->process))
        loop_once(client->process.loop, client_tick(client));
}

void client_close(struct client *client)
{
    if (client->pid > 0) {
        kill(client->pid, SIGKILL);
        waitpid(client->pid, NULL, 0);
    }
    watch_close(&client->control);
    watch_close(&client->process);
    json_decref(client->facts);
    json_decref(client->ending);
    *client = (struct client){0};
}
