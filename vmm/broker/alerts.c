#include "broker/alerts.h"

#include <inttypes.h>
#include <sys/wait.h>

#include "base/confine/spawn.h"
#include "base/file/io.h"
#include "base/text.h"
#include "broker/sandbox.h"

bool alerts_check(const char *program, struct error *error)
{
    char path[PATH_MAX];
    return spawn_find(program, path) ||
           fail_as(error, ERROR_USAGE,
                   "--alert is '%s', which cannot be run: give the path of an executable "
                   "file, without arguments",
                   program);
}

/* `failure` is NULL for an alert that went well. */
static void report(const struct alert *alert, const char *failure)
{
    struct sandbox *sandbox = alert->alerts->sandbox;
    if (failure)
        log_line("the --alert program '%s' failed: %s", sandbox->config->record.alert, failure);
    sandbox_raise(sandbox, SOURCE_HOST, "alert.run",
                  json_pack("{s:I, s:o?}", "finding", (json_int_t)alert->finding, "error",
                            failure ? json_text(failure) : NULL));
}

static void ending_ready(void *owner, short events)
{
    struct alert *alert = owner;
    struct program_ending ending;
    char failure[64] = "";
    (void)events;
    if (!io_read_all(alert->ending.fd, &ending, sizeof ending))
        snprintf(failure, sizeof failure, "the sandbox's helper has gone");
    else if (ending.timed_out)
        snprintf(failure, sizeof failure, "it was ended after %d s", ALERT_TIME_MS / 1000);
    else if (WIFSIGNALED(ending.status))
        snprintf(failure, sizeof failure, "it died of signal %d", WTERMSIG(ending.status));
    else if (WEXITSTATUS(ending.status))
        snprintf(failure, sizeof failure, "it exited with status %d", WEXITSTATUS(ending.status));
    watch_close(&alert->ending);
    alert->alerts->running--;
    report(alert, *failure ? failure : NULL);
}

static void start(struct alerts *alerts, json_t *finding)
{
    struct sandbox *sandbox = alerts->sandbox;
    struct alert *alert = &alerts->runs[alerts->started++];
    json_auto_t *message = must(json_copy(finding));
    json_object_update_missing_new(message,
                                   record_describe(sandbox->id, &sandbox->config->record.tags));
    autobuffer struct buffer line = {0};
    json_append(&line, message, 0);
    buffer_append(&line, "\n", 1);

    struct error error;
    int ending = helper_run(sandbox, HELPER_RUN_ALERT, "the alert", &line, -1, &error);
    *alert = (struct alert){alerts, .finding = field_count(finding, "seq")};
    if (ending < 0) {
        report(alert, error.message);
        return;
    }
    watch_open(&alert->ending, &sandbox->supervisor->loop, ending, POLLIN, ending_ready, alert);
    alerts->running++;
}

static void on_event(void *owner, json_t *event)
{
    struct alerts *alerts = owner;
    if (!alerts->sandbox || !field_is(event, "type", "finding") ||
        !field_is(event, "severity", "high"))
        return;
    if (alerts->started < ALERTS_MAX)
        start(alerts, event);
    else
        alerts->skipped++;
}

void alerts_open(struct alerts *alerts, struct sandbox *sandbox)
{
    *alerts = (struct alerts){sandbox, {on_event, alerts}};
    events_listen(&sandbox->events, &alerts->listener);
}

void alerts_close(struct alerts *alerts)
{
    struct sandbox *sandbox = alerts->sandbox;
    while (alerts->running > 0)
        loop_once(&sandbox->supervisor->loop, NEVER);
    if (alerts->skipped > 0) {
        log_line("--alert ran for the first %d violations, and not for %" PRIu64 " more",
                 ALERTS_MAX, alerts->skipped);
        sandbox_raise(sandbox, SOURCE_HOST, "alert.skipped",
                      json_pack("{s:I}", "count", (json_int_t)alerts->skipped));
    }
    alerts->sandbox = NULL;
}
