#include "broker/network/egress.h"

#include <signal.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/socket.h>

#include "base/confine/privilege.h"
#include "base/file/io.h"
#include "broker/sandbox.h"

#define REPLY_TIMEOUT_MS 10000

static const char *const reason_names[REASON_COUNT] = {
    [REASON_NO_RULE] = "no_rule",
    [REASON_BAD_NAME] = "bad_name",
    [REASON_PRIVATE_ADDRESS] = "private_address",
    [REASON_NAME_MISMATCH] = "name_mismatch",
    [REASON_NOT_TCP] = "not_tcp",
    [REASON_LIMIT] = "limit",
    [REASON_REQUEST_RULE] = "request_rule",
    [REASON_PLACEHOLDER] = "placeholder",
    [REASON_FOREIGN_CREDENTIAL] = "foreign_credential",
    [REASON_CLEAR_TEXT] = "clear_text",
    [REASON_UNINSPECTABLE] = "uninspectable",
    [REASON_UNVERIFIED_SERVER] = "unverified_server",
    [REASON_DECOY] = "decoy",
    [REASON_UNINSPECTABLE_REPLY] = "uninspectable",
};

static json_t *text_or_null(const char *text)
{
    return *text ? json_text(text) : json_null();
}

static void renew_budget(struct egress *egress)
{
    uint64_t dropped = egress_budget_renew(&egress->budget);
    if (dropped > 0)
        sandbox_raise(egress->sandbox, SOURCE_HOST, "egress.flood",
                      json_pack("{s:I}", "dropped", json_count(dropped)));
}

static void raise_event(struct egress *egress, const struct gateway_event *report)
{
    const char *type = report->kind == GATEWAY_EVENT_LOOKUP   ? "egress.lookup"
                       : report->kind == GATEWAY_EVENT_OPENED ? "egress.opened"
                       : report->reason                       ? "egress.denied"
                                                              : "egress.allowed";
    json_t *fields = must(json_pack("{s:o, s:o}", "host", json_text(report->host), "rule",
                                    text_or_null(report->rule)));
    if (report->kind != GATEWAY_EVENT_LOOKUP)
        json_put(fields, "port", json_integer((uint16_t)report->port));
    if (report->kind == GATEWAY_EVENT_ALLOWED || report->kind == GATEWAY_EVENT_DENIED) {
        json_put(fields, "bytes_sent", json_integer(json_count(report->bytes_sent)));
        json_put(fields, "bytes_received", json_integer(json_count(report->bytes_received)));
        json_put(fields, "detail", text_or_null(report->text));
    }
    if (report->reason) {
        bool by_server = gateway_blames_server(report->reason);
        json_put(fields, "reason", json_string(reason_names[report->reason]));
        json_put(fields, "cause", json_string(by_server ? "server" : "task"));
    }
    /* A lookup or a datagram never leaves the guest. The host knows of it only from the agent. */
    bool is_volunteered = report->kind == GATEWAY_EVENT_LOOKUP || report->reason == REASON_NOT_TCP;
    sandbox_raise(egress->sandbox, is_volunteered ? SOURCE_GUEST : SOURCE_HOST, type, fields);
}

static void raise_secret_event(struct egress *egress, const struct gateway_event *report)
{
    json_t *fields = must(json_pack("{s:o, s:o, s:i}", "name", json_text(report->rule), "host",
                                    json_text(report->host), "port", (uint16_t)report->port));
    const char *type = "secret.rotated", *text = report->text;
    if (report->kind == GATEWAY_SECRET_USED) {
        const char *space = strchrnul(text, ' ');
        type = "secret.used";
        json_put(fields, "method", json_bytes(text, (size_t)(space - text)));
        json_put(fields, "path", json_text(space + (*space == ' ')));
    } else if (report->kind == GATEWAY_SECRET_STALE) {
        type = "secret.stale";
        json_put(fields, "detail", json_text(text));
    }
    sandbox_raise(egress->sandbox, SOURCE_HOST, type, fields);
}

/* A host's name is searched for decoys even if its event is over budget. An opened connection
 * is searched when its outcome is reported. */
static void on_event(struct egress *egress, const struct gateway_event *report)
{
    bool is_of_secret = report->kind >= GATEWAY_SECRET_USED;
    if (egress_budget_spend(&egress->budget, report))
        (is_of_secret ? raise_secret_event : raise_event)(egress, report);
    if (report->kind != GATEWAY_EVENT_OPENED && !is_of_secret)
        leak_scan_search(egress->sandbox, &(struct match_state){0}, "a host's name", report->host,
                         strlen(report->host));
}

/* The gateway parses what guests and servers send, so its reports are not trusted either. */
static bool receive_report(struct egress *egress, struct error *error)
{
    struct gateway_event report;
    ssize_t size = recv(egress->reports.fd, &report, sizeof report, MSG_DONTWAIT);
    if (size < 0 && errno == EAGAIN)
        return true;
    if (size != sizeof report || report.reason >= REASON_COUNT || report.kind == GATEWAY_FAILED)
        watch_close(&egress->reports);
    if (size != sizeof report || report.reason >= REASON_COUNT)
        return egress->ending || fail(error, "the gateway ended unexpectedly");

    report.host[sizeof report.host - 1] = '\0';
    report.rule[sizeof report.rule - 1] = '\0';
    report.text[sizeof report.text - 1] = '\0';
    if (report.kind == GATEWAY_FAILED)
        return fail(error, "%s", report.text);
    if (report.kind == GATEWAY_FINISHED) {
        egress->finished = egress->ending;
    } else if (report.kind == GATEWAY_FLUSHED) {
        egress->flushes_due -= egress->flushes_due > 0;
        egress->bytes_sent = report.bytes_sent;
    } else if (report.kind != GATEWAY_READY) {
        on_event(egress, &report);
    } else if (!egress->ready) {
        egress->sandbox->missing_layers |= report.missing_layers & LAYERS_ALL;
        memcpy(egress->authority, report.text, sizeof report.text);
        egress->ready = true;
    }
    return true;
}

static void reports_ready(void *owner, short events)
{
    struct egress *egress = owner;
    struct error error;
    (void)events;
    if (!receive_report(egress, &error))
        sandbox_fail(egress->sandbox, &error);
}

/* With NULL, it only asks for a flush. */
static bool send_command(struct egress *egress, const json_t *command)
{
    autofree char *text = command ? must(json_dumps(command, JSON_COMPACT)) : NULL;
    bool sent = send(egress->reports.fd, text ?: "", text ? strlen(text) : 1,
                     MSG_DONTWAIT | MSG_NOSIGNAL) > 0;
    egress->flushes_due += sent;
    return sent;
}

static bool start(struct egress *egress, struct error *error)
{
    struct sandbox *sandbox = egress->sandbox;
    autoclose int requests = watch_release(&egress->requests);
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_errno(error, "cannot prepare to start the gateway");
    watch_open(&egress->reports, &sandbox->supervisor->loop, ends[0], POLLIN, reports_ready,
               egress);
    autoclose int theirs = ends[1];
    /* The gateway finds this waiting, and carries it out before any request of the worker's. */
    json_auto_t *command = narrowing_command(sandbox);
    if (command && !send_command(egress, command))
        return fail_errno(error, "cannot prepare to start the gateway");
    struct helper_call call = {.fds = {theirs, requests}, 2};
    egress->started = helper_ask(sandbox, HELPER_START_GATEWAY, &call, error);
    egress->process = call.fds[0];
    return egress->started;
}

static void requests_ready(void *owner, short events)
{
    struct egress *egress = owner;
    struct error error;
    (void)events;
    if (recv(egress->requests.fd, &(char){0}, 1, MSG_PEEK | MSG_DONTWAIT) <= 0)
        watch_close(&egress->requests);
    else if (!start(egress, &error))
        sandbox_fail(egress->sandbox, &error);
}

void egress_adopt(struct egress *egress, struct sandbox *sandbox, int requests)
{
    *egress = (struct egress){sandbox};
    watch_open(&egress->requests, &sandbox->supervisor->loop, requests, POLLIN, requests_ready,
               egress);
}

bool egress_open(struct egress *egress, struct sandbox *sandbox, int *worker_end,
                 struct error *error)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) < 0)
        return fail_errno(error, "cannot create a socket pair");
    egress_adopt(egress, sandbox, ends[0]);
    *worker_end = ends[1];
    return true;
}

bool egress_start(struct egress *egress, struct error *error)
{
    return !grants_need_gateway(&egress->sandbox->config->grants) || start(egress, error);
}

bool egress_send_trust(struct egress *egress, struct error *error)
{
    struct sandbox *sandbox = egress->sandbox;
    if (!grants_need_trust(&sandbox->config->grants))
        return true;
    const struct buffer *ca = &sandbox->config->grants.ca;
    autoclose int file = io_memory_file(buffer_data(ca), ca->size);
    if (!io_write_at(file, egress->authority, strlen(egress->authority), ca->size))
        return fail_errno(error, "cannot pass the certificates on");
    return guest_prepare(sandbox, (struct message){MESSAGE_TRUST}, file, error);
}

/* Handles one report. It waits outside the loop, because the task may have been cancelled. Returns
 * false at the deadline, or if the gateway has gone. */
static bool await_report(struct egress *egress, int64_t deadline)
{
    int64_t left = deadline - now_ms();
    if (!watch_is_open(&egress->reports) || left <= 0 ||
        poll(&(struct pollfd){egress->reports.fd, POLLIN, 0}, 1, (int)left) == 0)
        return false;
    reports_ready(egress, POLLIN);
    return true;
}

bool egress_command(struct egress *egress, const json_t *command)
{
    if (!egress->started)
        return true;
    if (!watch_is_open(&egress->reports) || !send_command(egress, command))
        return false;
    int64_t deadline = now_ms() + REPLY_TIMEOUT_MS;
    while (egress->flushes_due > 0 && await_report(egress, deadline))
        continue;
    return egress->flushes_due == 0;
}

void egress_settle(struct egress *egress)
{
    if (watch_is_open(&egress->requests) &&
        poll(&(struct pollfd){egress->requests.fd, POLLIN, 0}, 1, 0) > 0)
        requests_ready(egress, POLLIN);
    if (watch_is_open(&egress->reports) && !egress_command(egress, NULL))
        sandbox_raise(egress->sandbox, SOURCE_HOST, "egress.lost", json_object());
    renew_budget(egress);
}

void egress_close(struct egress *egress)
{
    if (watch_is_open(&egress->requests))
        requests_ready(egress, POLLIN);
    egress->ending = true;
    if (watch_is_open(&egress->reports))
        shutdown(egress->reports.fd, SHUT_WR);
    int64_t deadline = now_ms() + REPLY_TIMEOUT_MS;
    while (await_report(egress, deadline))
        continue;
    renew_budget(egress);
    if (egress->started && !egress->finished)
        sandbox_raise(egress->sandbox, SOURCE_HOST, "egress.lost", json_object());
    if (egress->started) {
        pidfd_send_signal(egress->process, SIGKILL, NULL, 0);
        close_fd(&egress->process);
    }
    egress->started = false;
    watch_close(&egress->requests);
    watch_close(&egress->reports);
}
