#include "client/client.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/file/io.h"

/* How long a broker may take to end: more than the guest's last report, the gateway and the alerts
 * need together. */
#define END_MS 30000
/* More messages than a control socket can hold. */
#define MAX_BURST 4096
#define MAX_SAVES_TEXT (256 * MIB)

static void send_signal(const struct client *client, int number)
{
    pidfd_send_signal(client->process.fd, number, NULL, 0);
}

static void note_end(struct client *client, const char *reason)
{
    snprintf(client->reason, sizeof client->reason, "%s", reason);
    client->state = CLIENT_ENDED;
    client->kill_at = MIN(client->kill_at, now_ms() + END_MS);
}

static bool read_control(struct client *client)
{
    autoclose int file = -1;
    json_auto_t *message = control_receive(client->control.fd, &file);
    /* If a broker exits with a message unread, a reset arrives before its own last messages. */
    if (!message && errno == ECONNRESET)
        return true;
    if (!message && errno != EAGAIN)
        watch_close(&client->control);
    client->record_bytes =
        json_object_get(message, "bytes") ? field_count(message, "bytes") : client->record_bytes;
    client->has_violation |= field_is(message, "verdict", "violation");
    if (!client->info && field_is(message, "type", "ready")) {
        client->info = json_incref(message);
        client->state = MAX(client->state, CLIENT_READY);
    } else if (!client->saves && !client->info && field_is(message, "type", "saves")) {
        autobuffer struct buffer text = {0};
        if (buffer_read_file(&text, file, MAX_SAVES_TEXT))
            client->saves = json_loadb(buffer_data(&text), text.size, 0, NULL);
    } else if (!client->ending && field_is(message, "type", "ended")) {
        client->ending = json_incref(message);
        note_end(client, field_text(message, "reason"));
    }
    return message;
}

/* Reads all messages, so that the reason for an end is known before any call sees the hang-up. The
 * bound keeps a broker that never stops sending from holding up other tenants. */
static void control_ready(void *owner, short events)
{
    struct client *client = owner;
    (void)events;
    for (size_t i = 0; i < MAX_BURST && watch_is_open(&client->control) && read_control(client);
         i++)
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

bool client_open(struct client *client, struct loop *loop, struct launcher *launcher,
                 uint32_t profile, const struct buffer *request, struct error *error)
{
    *client = (struct client){.kill_at = NEVER};
    autoclose int file = request ? io_memory_file(buffer_data(request), request->size)
                                 : io_memory_file("{}", strlen("{}"));
    int ends[2];
    if (file < 0 || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) < 0)
        return fail_errno_as(error, ERROR_BUSY, "cannot prepare to start a sandbox");
    watch_open(&client->control, loop, ends[0], POLLIN, control_ready, client);
    autoclose int theirs = ends[1];
    struct broker_process broker;
    if (!launcher_start_broker(launcher, profile, theirs, file, &broker, error))
        return false;
    client->pid = broker.pid;
    watch_open(&client->process, loop, broker.pidfd, POLLIN, process_ready, client);
    return true;
}

bool client_call(struct client *client, struct rpc_stream *stream, json_t *head, const void *data,
                 size_t size, struct error *error)
{
    __attribute__((cleanup(rpc_close))) struct rpc_stream unopened = {0};
    rpc_send(&unopened, head, data, size);
    int ends[2];
    if (client->state > CLIENT_READY || !watch_is_open(&client->control))
        return fail_as(error, ERROR_GUEST, "the sandbox is ending");
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) < 0)
        return fail_errno_as(error, ERROR_BUSY, "cannot reach the sandbox now");
    autoclose int theirs = ends[1];
    rpc_open(stream, client->control.loop, ends[0]);
    stream->is_limited = true;
    buffer_move(&unopened.out, &stream->out);
    rpc_flush(stream);
    if (control_send(client->control.fd, json_pack("{s:s}", "type", "call"), theirs) ||
        errno == EPIPE || errno == ECONNRESET)
        return true;
    error_set(error, ERROR_BUSY, errno, "cannot reach the sandbox now");
    rpc_close(stream);
    return false;
}

void client_end(struct client *client, bool timed_out, const char *reason)
{
    if (client->state > CLIENT_READY || client->pid == 0)
        return;
    snprintf(client->reason, sizeof client->reason, "%s", reason);
    json_t *message =
        json_pack("{s:s, s:s, s:b}", "type", "end", "reason", reason, "timed_out", timed_out);
    /* A broker does not read its control socket while it starts, so it needs a signal. */
    if (!control_send(watch_is_open(&client->control) ? client->control.fd : -1, message, -1) ||
        client->state == CLIENT_STARTING)
        send_signal(client, SIGTERM);
    client->state = CLIENT_ENDING;
    client->kill_at = now_ms() + END_MS;
}

int64_t client_tick(struct client *client)
{
    if (client->pid > 0 && now_ms() >= client->kill_at) {
        send_signal(client, SIGKILL);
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
        send_signal(client, SIGKILL);
        waitpid(client->pid, NULL, 0);
    }
    watch_close(&client->control);
    watch_close(&client->process);
    json_decref(client->info);
    json_decref(client->ending);
    json_decref(client->saves);
    *client = (struct client){0};
}
