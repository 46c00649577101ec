#include "serve/lease.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "audit/lines.h"
#include "base/io.h"
#include "base/spawn.h"
#include "sandbox/cgroup.h"

/* More than the guest's last report, the gateway and the alerts may take together. */
#define END_MS 30000

static void note_end(struct lease *lease, const char *reason)
{
    snprintf(lease->reason, sizeof lease->reason, "%s", reason);
    lease->state = LEASE_ENDED;
    lease->kill_at = MIN(lease->kill_at, now_ms() + END_MS);
}

static bool hear(struct lease *lease)
{
    autoclose int unused = -1;
    json_auto_t *notice = notice_receive(lease->control.fd, &unused);
    /* A keeper that left a notice unread is reported as a reset, ahead of its last words. */
    if (!notice && errno == ECONNRESET)
        return true;
    if (!notice && errno != EAGAIN)
        watch_close(&lease->control);
    lease->record_bytes =
        json_object_get(notice, "bytes") ? field_count(notice, "bytes") : lease->record_bytes;
    if (!lease->facts &&
        (field_is(notice, "type", "ready") || field_is(notice, "type", "checked"))) {
        lease->facts = json_incref(notice);
        lease->state = MAX(lease->state, LEASE_READY);
    } else if (!lease->ending && field_is(notice, "type", "ended")) {
        lease->ending = json_incref(notice);
        note_end(lease, field_text(notice, "reason"));
    }
    return notice;
}

/* All at once, so that its end is known by the time that a call tells of it. */
static void control_ready(void *owner, short events)
{
    struct lease *lease = owner;
    (void)events;
    while (watch_is_open(&lease->control) && hear(lease))
        continue;
}

static void process_ready(void *owner, short events)
{
    struct lease *lease = owner;
    int status = 0;
    control_ready(lease, events);
    waitpid(lease->pid, &status, 0);
    lease->pid = 0;
    watch_close(&lease->control);
    watch_close(&lease->process);
    if (lease->state == LEASE_ENDED)
        return;
    char reason[100];
    snprintf(reason, sizeof reason, "its broker ended unexpectedly, with %s %d",
             WIFSIGNALED(status) ? "signal" : "status",
             WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status));
    note_end(lease, reason);
}

bool lease_open(struct lease *lease, struct loop *loop, const char *mvbox, char *const *variables,
                json_t *terms, struct error *error)
{
    *lease = (struct lease){.kill_at = NEVER};
    autobuffer struct buffer text = {0};
    json_append(&text, terms, 0);
    json_decref(terms);
    autoclose int file = io_memory_file(buffer_data(&text), text.size);
    int ends[2];
    if (file < 0 || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) < 0)
        return fail_errno(error, "cannot prepare to start a sandbox");
    watch_open(&lease->control, loop, ends[0], POLLIN, control_ready, lease);
    autoclose int theirs = ends[1];

    const struct spawn spawn = {mvbox,
                                (char *[]){"mvbox", "keep", NULL},
                                {-1, -1, STDERR_FILENO, theirs, file},
                                KEEPER_FD_COUNT,
                                .cgroup = -1,
                                .variables = variables};
    struct child child;
    cgroup_make_room();
    if (!spawn_start(&spawn, &child, error))
        return false;
    lease->pid = child.pid;
    int process = pidfd_open(child.pid, 0);
    if (process < 0)
        return fail_errno(error, "cannot watch a sandbox's broker");
    watch_open(&lease->process, loop, process, POLLIN, process_ready, lease);
    return true;
}

bool lease_call(struct lease *lease, struct conduit *conduit, json_t *head, const void *data,
                size_t size, struct error *error)
{
    json_auto_t *owned = must(head);
    int ends[2];
    if (lease->state > LEASE_READY || !watch_is_open(&lease->control))
        return fail_as(error, ERROR_GUEST, "the sandbox is ending");
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) < 0)
        return fail_errno_as(error, ERROR_BUSY, "cannot reach the sandbox now");
    autoclose int theirs = ends[1];
    conduit_open(conduit, lease->control.loop, ends[0]);
    conduit_send(conduit, json_incref(owned), data, size);
    conduit_flush(conduit);
    if (notice_send(lease->control.fd, json_pack("{s:s}", "type", "call"), theirs) ||
        errno == EPIPE || errno == ECONNRESET)
        return true;
    error_set(error, ERROR_BUSY, errno, "cannot reach the sandbox now");
    conduit_close(conduit);
    return false;
}

void lease_end(struct lease *lease, bool timed_out, const char *reason)
{
    if (lease->state > LEASE_READY || lease->pid == 0)
        return;
    snprintf(lease->reason, sizeof lease->reason, "%s", reason);
    json_t *notice =
        json_pack("{s:s, s:s, s:b}", "type", "end", "reason", reason, "timed_out", timed_out);
    /* A keeper that is starting hears only signals. */
    if (!notice_send(watch_is_open(&lease->control) ? lease->control.fd : -1, notice, -1) ||
        lease->state == LEASE_STARTING)
        kill(lease->pid, SIGTERM);
    lease->state = LEASE_ENDING;
    lease->kill_at = now_ms() + END_MS;
}

int64_t lease_tick(struct lease *lease)
{
    if (lease->pid > 0 && now_ms() >= lease->kill_at) {
        kill(lease->pid, SIGKILL);
        lease->kill_at = NEVER;
    }
    return lease->pid > 0 ? lease->kill_at : NEVER;
}

void lease_wait(struct lease *lease)
{
    while (watch_is_open(&lease->process))
        loop_once(lease->process.loop, lease_tick(lease));
}

void lease_close(struct lease *lease)
{
    if (lease->pid > 0) {
        kill(lease->pid, SIGKILL);
        waitpid(lease->pid, NULL, 0);
    }
    watch_close(&lease->control);
    watch_close(&lease->process);
    json_decref(lease->facts);
    json_decref(lease->ending);
    *lease = (struct lease){0};
}
