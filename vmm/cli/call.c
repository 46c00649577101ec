#include "cli/call.h"

#include <string.h>
#include <sys/socket.h>

#include "base/text.h"
#include "broker/result/explain.h"
#include "broker/service/exec.h"
#include "cli/pause.h"

bool remote_open(struct remote *remote, const char *selector, struct error *error)
{
    bool is_paused;
    if (!sandbox_select(selector, &remote->listing, &is_paused, error))
        return false;
    return is_paused ? misused(error, "the sandbox '%s' is paused: 'mvbox resume' brings it back",
                               selector)
                     : supervisor_open(&remote->supervisor, error);
}

bool remote_request(struct remote *remote, json_t *request, const struct buffer *data,
                    const int *fds, size_t fd_count, struct error *error)
{
    json_auto_t *owned = request;
    int ends[2], all[CALL_MAX_FDS];
    if (!request)
        return misused(error, "a command, variable or path for a sandbox must be UTF-8 text");
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) < 0)
        return fail_errno(error, "cannot create a socket pair");
    autoclose int theirs = ends[1];
    all[0] = theirs;
    for (size_t i = 0; i < fd_count; i++)
        all[i + 1] = fds[i];
    json_put(request, "person", json_boolean(isatty(STDERR_FILENO)));
    rpc_close(&remote->stream);
    rpc_open(&remote->stream, &remote->supervisor.loop, ends[0]);
    rpc_send(&remote->stream, json_incref(owned), data ? buffer_data(data) : NULL,
             data ? data->size : 0);
    rpc_flush(&remote->stream);
    return registry_call(&remote->listing, all, fd_count + 1, error);
}

bool remote_await(struct remote *remote, struct error *error)
{
    struct supervisor *supervisor = &remote->supervisor;
    for (bool has_cancelled = false; !rpc_next(&remote->stream, &remote->answer);) {
        if (remote->stream.hung_up)
            return fail(error, "the sandbox %s has ended: 'mvbox audit show %s' has its record",
                        remote->listing.id, remote->listing.id);
        if (supervisor->cancelled_by && has_cancelled)
            return fail_as(error, ERROR_CANCELLED, "cancelled");
        if (supervisor->cancelled_by)
            rpc_send(&remote->stream, json_pack("{s:i}", "signal", supervisor->cancelled_by), NULL,
                     0);
        has_cancelled |= supervisor->cancelled_by != 0;
        supervisor->cancelled_by = 0;
        loop_once(&supervisor->loop, NEVER);
    }
    const json_t *head = remote->answer.head;
    uint64_t problem = field_count(head, "problem");
    return !field_is(head, "type", "refused") ||
           fail_as(error, problem == PROBLEM_BUSY ? ERROR_BUSY : ERROR_USAGE, "%s%s",
                   problem == PROBLEM_GONE ? "the sandbox has ended, because " : "",
                   field_text(head, "message"));
}

static int report(const json_t *answer, bool as_json)
{
    /* A reader that takes nothing would keep mvbox here for good. */
    if (!as_json && poll(&(struct pollfd){STDERR_FILENO, POLLOUT, 0}, 1, 1000) == 1)
        explain_show(json_object_get(answer, "lines"));
    if (!as_json ||
        json_write_line(STDOUT_FILENO, json_incref(json_object_get(answer, "result"))) ||
        errno == EPIPE)
        return (int)field_count(answer, "exit_status");
    log_line("cannot write the result: %s", strerror(errno));
    return EXIT_ERROR;
}

int remote_report(const struct remote *remote, bool as_json)
{
    return report(remote->answer.head, as_json);
}

int remote_fail(const struct remote *remote, const struct error *error, bool as_json)
{
    static struct sandbox none;
    sandbox_end_in_error(&none, error);
    none.ending.cancelled_by = remote->supervisor.cancelled_by;
    const struct job_outcome outcome = outcome_of(&none);
    json_auto_t *answer = exec_describe(&outcome, as_json, false);
    return report(answer, as_json);
}
