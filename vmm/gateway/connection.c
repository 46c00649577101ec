#include "gateway/connection.h"

#include <stdarg.h>
#include <stdio.h>

static void send_event(const struct connection *connection, enum gateway_event_kind kind,
                       enum gateway_reason reason, const char *text)
{
    struct gateway_event event = {
        .kind = kind,
        .reason = reason,
        .port = connection->target.ports[0],
        .bytes_sent = connection->guest.received,
        .bytes_received = connection->guest.sent,
    };
    const struct allow_rule *allow_rule = connection->decision.allow_rule;
    snprintf(event.host, sizeof event.host, "%s", connection->target.host.name);
    snprintf(event.rule, sizeof event.rule, "%s", allow_rule ? allow_rule->text : "");
    snprintf(event.text, sizeof event.text, "%s", text);
    gateway_report(&event);
}

/* admit_stop() keeps the lock, so this event cannot follow GATEWAY_FINISHED. */
void connection_report_opened(struct connection *connection)
{
    pthread_mutex_lock(&connection->gateway->lock);
    if (!connection->is_cut)
        send_event(connection, GATEWAY_EVENT_OPENED, REASON_NONE, "");
    pthread_mutex_unlock(&connection->gateway->lock);
}

bool connection_report_secret(struct connection *connection, enum gateway_event_kind kind,
                              const struct secret *secret, const char *text)
{
    struct gateway_event event = {.kind = kind, .port = connection->target.ports[0]};
    snprintf(event.host, sizeof event.host, "%s", connection->target.host.name);
    snprintf(event.rule, sizeof event.rule, "%s", secret->name);
    snprintf(event.text, sizeof event.text, "%s", text);
    pthread_mutex_lock(&connection->gateway->lock);
    bool is_open = !connection->is_cut;
    if (is_open)
        gateway_report(&event);
    pthread_mutex_unlock(&connection->gateway->lock);
    return is_open;
}

void connection_report(struct connection *connection, enum gateway_reason reason, const char *text)
{
    if (!connection->reported)
        send_event(connection, reason ? GATEWAY_EVENT_DENIED : GATEWAY_EVENT_ALLOWED, reason, text);
    connection->reported = true;
}

bool connection_deny(struct connection *connection, enum gateway_reason reason, const char *format,
                     ...)
{
    if (connection->reason)
        return false;
    connection->reason = reason;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(connection->text, sizeof connection->text, format, arguments);
    va_end(arguments);

    pthread_mutex_lock(&connection->gateway->lock);
    connection_report(connection, reason, connection->text);
    pthread_mutex_unlock(&connection->gateway->lock);
    return false;
}

bool connection_fail(struct connection *connection, const char *format, ...)
{
    if (connection->text[0])
        return false;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(connection->text, sizeof connection->text, format, arguments);
    va_end(arguments);
    return false;
}

bool connection_wait(struct connection *connection, int64_t deadline)
{
    if (connection->is_cut || !stream_wait(&connection->guest, &connection->server, deadline) ||
        connection->is_cut)
        return false;
    uint64_t fresh = connection->guest.received - connection->counted;
    uint64_t limit = connection->config->max_bytes_sent;
    connection->counted += fresh;
    if (fresh > 0 && atomic_fetch_add(&connection->gateway->bytes_sent, fresh) + fresh > limit)
        return connection_deny(connection, REASON_LIMIT, "the task may send %ju bytes in all",
                               (uintmax_t)limit);
    return true;
}

bool connection_check_name(struct connection *connection, const char *what, const struct host *name)
{
    return host_covers(&connection->target.host, name) ||
           connection_deny(connection, REASON_NAME_MISMATCH, "its %s is %s", what, name->name);
}
