#include "broker/service/service.h"

#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "broker/jobs/saved_jobs.h"
#include "broker/result/explain.h"
#include "broker/save/pause.h"
#include "broker/save/resume.h"
#include "broker/service/exec.h"

#define LAST_REPORT_MS 5000
#define LAST_ANSWERS_MS 1000
#define LAST_RESULT_MS 30000 /* the result object of "mvbox stop" may list many files */
#define OBSTACLE_POLL_MS 20
#define REPORT_STEP (16 * KIB)

struct service {
    struct sandbox sandbox;
    struct calls calls;
    struct watch control;
    json_t *end_request;                            /* the front end's "end", or NULL */
    char reason[sizeof((struct error){0}.message)]; /* why the sandbox has ended */
    bool is_resumed;
    json_t *save; /* the answer for whoever has paused it, or NULL */

    /* What the front end has been told. */
    struct listener finding_listener;
    bool has_new_findings;
    const char *verdict;
    uint64_t measured_events, record_bytes;
};

static void control_ready(void *owner, short events)
{
    struct service *service = owner;
    int fd;
    json_auto_t *message = control_receive(service->control.fd, &fd);
    (void)events;
    if (fd >= 0) {
        calls_add(&service->calls, &fd, 1);
    } else if (message || errno == EPIPE || errno == ECONNRESET) {
        service->end_request =
            message ? json_incref(message) : json_pack("{s:s}", "reason", "its server has gone");
        service->control.events = 0;
    }
}

/* A sandbox of "mvbox start" has a front end only until it is ready. */
static bool has_owner(const struct service *service)
{
    return service->sandbox.config->lifetime_ms > 0;
}

/* Takes over `message`. False if it should be sent again later. */
static bool send_control(const struct service *service, json_t *message)
{
    json_auto_t *owned = message;
    return !watch_is_open(&service->control) ||
           control_send(service->control.fd, json_incref(owned), -1);
}

static void on_event(void *owner, json_t *event)
{
    struct service *service = owner;
    service->has_new_findings |= field_is(event, "type", "finding");
}

static void report_verdict(struct service *service)
{
    if (!service->has_new_findings)
        return;
    json_auto_t *findings = findings_list(&service->sandbox);
    const char *verdict = judge_verdict(findings);
    struct listing *listing = &service->sandbox.registration.listing;
    snprintf(listing->verdict, sizeof listing->verdict, "%s", verdict);
    if (strcmp(verdict, service->verdict) == 0 ||
        send_control(service, json_pack("{s:s, s:s}", "type", "verdict", "verdict", verdict))) {
        service->verdict = verdict;
        service->has_new_findings = false;
    }
}

/* The front end keeps a quota on records, and is told whenever this one has grown by much. */
static void report_record_size(struct service *service)
{
    const struct sandbox *sandbox = &service->sandbox;
    struct stat events;
    if (service->measured_events == sandbox->events.count ||
        fstat(sandbox->recording.record.chain.fd, &events) < 0)
        return;
    service->measured_events = sandbox->events.count;
    uint64_t bytes =
        sandbox->recording.kept_bytes + align_up((uint64_t)events.st_size, RECORD_UNIT);
    if ((!service->record_bytes || bytes >= service->record_bytes + REPORT_STEP) &&
        send_control(service,
                     json_pack("{s:s, s:I}", "type", "record", "bytes", (json_int_t)bytes)))
        service->record_bytes = bytes;
}

json_t *service_describe(const char *type, const struct settings *settings)
{
    return must(json_pack("{s:s, s:I, s:I, s:I}", "type", type, "memory",
                          (json_int_t)settings->memory, "cpus", (json_int_t)settings->cpus, "disk",
                          (json_int_t)settings->disk));
}

static void request_end(struct service *service, const char *reason, bool timed_out)
{
    if (!service->end_request)
        service->end_request = json_pack("{s:s, s:b}", "reason", reason, "timed_out", timed_out);
}

/* Writes the save that a call waits for, as soon as nothing is in the way. Returns when to call it
 * again. A pause is answered only once the record has been signed. */
static int64_t advance_save(struct service *service, int64_t expiry)
{
    struct sandbox *sandbox = &service->sandbox;
    struct save_request *request = &service->calls.save;
    if (!request->call || service->end_request)
        return NEVER;
    if (now_ms() >= request->insist_at)
        jobs_stop_obstacles(sandbox);
    const char *obstacle = jobs_find_obstacle(sandbox);
    /* A tool gets time to finish, but keeps no sandbox from being saved. */
    bool awaits_tool = sandbox->tools.running && now_ms() < request->insist_at;
    if ((obstacle || awaits_tool) && now_ms() < request->give_up_at)
        return now_ms() + OBSTACLE_POLL_MS;
    struct error error;
    json_put(request->summary, "lifetime_ms",
             json_integer(expiry == NEVER ? 0 : MAX(expiry - now_ms(), 1)));
    json_t *save = obstacle ? NULL : pause_save(sandbox, request->kind, request->summary, &error);
    if (sandbox->is_saved) {
        service->save = save;
        request_end(service, "it was paused", false);
        return 0;
    }
    if (save)
        call_answer(request->call, save);
    else
        call_refuse(request->call,
                    obstacle || error.code == ERROR_BUSY ? PROBLEM_BUSY : PROBLEM_NO_SPACE,
                    "the sandbox was not saved%s: %s", sandbox->failed ? "" : ", and goes on",
                    obstacle ?: error.message);
    request->call = NULL;
    return 0;
}

/* Returns false if the sandbox has failed, and true once it has been asked to end. */
static bool serve(struct service *service, struct error *error)
{
    struct sandbox *sandbox = &service->sandbox;
    json_t *ready = service_describe("ready", &sandbox->config->settings);
    json_put(ready, "pausable", json_boolean(sandbox->config->settings.pausable));
    json_put(ready, "expiry_ms", json_integer(json_count(sandbox->config->save_expiry_ms)));
    json_put(ready, "id", json_string(sandbox->id));
    const struct job_outcome outcome = outcome_of(sandbox);
    json_put(ready, "lines", has_owner(service) ? explain_outcome(&outcome, false) : json_array());
    json_put(ready, "emulated", json_boolean(sandbox->resources.settings.accel == ACCEL_EMULATED));
    if (!send_control(service, ready) && has_owner(service) && !service->is_resumed)
        request_end(service, "'mvbox start' was interrupted", false);
    if (has_owner(service))
        watch_close(&service->control);
    int64_t expiry = has_owner(service) ? now_ms() + (int64_t)sandbox->config->lifetime_ms : NEVER;
    service->has_new_findings = true; /* so that "mvbox ps" has a first verdict */

    bool healthy = true;
    for (service->control.events = POLLIN; healthy;) {
        calls_take_requests(&service->calls);
        int64_t for_jobs = jobs_advance(sandbox);
        int64_t for_execs = execs_advance(&service->calls);
        int64_t for_save = advance_save(service, expiry);
        report_verdict(service);
        report_record_size(service);
        int64_t for_calls = calls_flush(&service->calls);
        if (service->calls.is_stopping)
            request_end(service, "it was stopped by 'mvbox stop'", false);
        if (now_ms() >= expiry)
            request_end(service, "its --lifetime is over", true);
        if (service->end_request)
            break;
        healthy = jobs_wait(
            sandbox, MIN(MIN(MIN(for_jobs, for_execs), for_save), MIN(for_calls, expiry)), error);
    }
    service->control.events = 0;
    /* A front end that dies takes its brokers along by a signal. */
    if (!healthy && error->code == ERROR_CANCELLED && !service->end_request && !has_owner(service))
        control_ready(service, POLLIN);
    return healthy || error->code == ERROR_CANCELLED;
}

/* What is still running may have done something since the last job ended. */
static bool await_last_report(struct sandbox *sandbox)
{
    struct supervisor *supervisor = sandbox->supervisor;
    struct operation operation = {0};
    struct error error;
    int cancelled_by = supervisor->cancelled_by;
    supervisor->cancelled_by = 0;
    bool reported =
        operation_begin(sandbox, &operation, (struct message){MESSAGE_DRAIN}, NULL, 0, &error) &&
        sandbox_await(sandbox, &operation.done, now_ms() + LAST_REPORT_MS, "", &error);
    operation_end(sandbox, &operation);
    supervisor->cancelled_by = cancelled_by;
    return reported;
}

static void explain(struct service *service, const struct error *error)
{
    json_auto_t *findings = findings_list(&service->sandbox);
    size_t first = 0;
    while (first < json_array_size(findings) &&
           !field_is(json_array_get(findings, first), "severity", "high"))
        first++;
    if (error && error->code == ERROR_STOPPED)
        snprintf(service->reason, sizeof service->reason,
                 "it was stopped at a violation: it %.300s",
                 field_text(json_array_get(findings, first), "detail"));
    else if (error && error->code != ERROR_CANCELLED)
        snprintf(service->reason, sizeof service->reason, "%s", error->message);
    else
        snprintf(service->reason, sizeof service->reason, "%s",
                 service->end_request ? field_text(service->end_request, "reason")
                                      : "it was ended by 'mvbox kill', or by a signal");
}

/* As at the end of "mvbox run". A sandbox that is killed returns nothing. */
static bool collect(struct service *service, struct error *error)
{
    struct sandbox *sandbox = &service->sandbox;
    if (!has_owner(service) || !service->end_request || sandbox->is_saved)
        return true;
    /* The gateway's last reports may hold a violation, which must come before any file does. */
    if (sandbox->config->stops)
        egress_close(&sandbox->egress);
    return sandbox_collect(sandbox, &sandbox->outputs, error);
}

static bool run_jobs(struct service *service, struct error *error)
{
    struct sandbox *sandbox = &service->sandbox;
    int64_t began = now_us();
    /* A job may be over before mvbox's own kernel has had anything to report. */
    sandbox->witness.has_reported |= !sandbox->config->settings.kernel;
    bool healthy = serve(service, error) && collect(service, error);
    bool reported = sandbox->is_saved || await_last_report(sandbox);
    if (healthy && sandbox->failed)
        *error = sandbox->error;
    healthy &= !sandbox->failed;
    if (healthy && !reported)
        witness_sum_up(sandbox, false);

    bool timed_out = json_is_true(json_object_get(service->end_request, "timed_out"));
    sandbox->ending.status = sandbox->is_saved            ? STATUS_PAUSED
                             : timed_out                  ? STATUS_TIMEOUT
                             : service->calls.is_stopping ? STATUS_EXITED
                                                          : STATUS_CANCELLED;
    sandbox->ending.run_us = now_us() - began;
    jobs_abandon(sandbox, reported);
    execs_drain(&service->calls);
    if (!healthy && error->code == ERROR_GUEST)
        start_check_snapshot(sandbox, error);
    explain(service, healthy ? NULL : error);
    if (!sandbox->is_saved)
        sandbox_raise(sandbox, SOURCE_HOST, "sandbox.end",
                      json_pack("{s:o}", "reason", json_text(service->reason)));
    findings_settle(sandbox);
    return healthy;
}

static json_t *describe_end(const char *reason, enum problem problem)
{
    return must(json_pack("{s:s, s:o, s:i}", "type", "ended", "reason", json_text(reason),
                          "problem", problem));
}

void service_decline(const struct error *error, enum problem problem)
{
    control_send(BROKER_FD_CONTROL, describe_end(error->message, problem), -1);
}

static void report_end(struct service *service)
{
    const struct sandbox *sandbox = &service->sandbox;
    const struct ending *ending = &sandbox->ending;
    json_auto_t *findings = findings_list(sandbox);
    if (!*service->reason)
        explain(service, &ending->error);
    enum error_code code = ending->has_error ? ending->error.code : ERROR_HOST;
    json_t *message = describe_end(service->reason, code == ERROR_BUSY    ? PROBLEM_BUSY
                                                    : code == ERROR_USAGE ? PROBLEM_INVALID
                                                                          : PROBLEM_INTERNAL);
    json_object_update_new(message,
                           json_pack("{s:s, s:s, s:I}", "status", status_name(ending->status),
                                     "verdict", judge_verdict(findings), "bytes",
                                     (json_int_t)sandbox->recording.sealed_size));
    send_control(service, message);

    const struct job_outcome outcome = outcome_of(sandbox);
    execs_abandon(&service->calls, service->reason);
    for (struct call *call = service->calls.list; call; call = call->next)
        if (service->save && call == service->calls.save.call)
            call_answer(call, json_incref(service->save));
        else if (call->stops)
            call_answer(call, exec_describe(&outcome, true, call->for_person));
        else if (!call->answered)
            call_answer(call, json_pack("{s:s, s:i, s:o, s:s, s:o}", "type", "refused", "problem",
                                        PROBLEM_GONE, "message", json_text(service->reason),
                                        "verdict", judge_verdict(findings), "findings",
                                        findings ? json_incref(findings) : json_array()));
    int64_t deadline = now_ms() + (has_owner(service) ? LAST_RESULT_MS : LAST_ANSWERS_MS);
    for (calls_flush(&service->calls); service->calls.list && now_ms() < deadline;
         calls_flush(&service->calls))
        loop_once(&sandbox->supervisor->loop, deadline);
}

void service_run(struct supervisor *supervisor, const struct sandbox_config *config,
                 struct saved *saved)
{
    static struct service service = {.calls.sandbox = &service.sandbox,
                                     .finding_listener = {on_event, &service},
                                     .verdict = "clean"};
    struct sandbox *sandbox = &service.sandbox;
    struct error error;
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    sandbox->registration.on_call = config->lifetime_ms ? calls_add : NULL;
    sandbox->registration.owner = &service.calls;
    watch_open(&service.control, &supervisor->loop, BROKER_FD_CONTROL, 0, control_ready, &service);
    events_listen(&sandbox->events, &service.finding_listener);
    sandbox->config = config;
    service.is_resumed = saved && !saved->forks;
    const struct job_options resumed = call_job_options(&service.calls, NULL);
    bool healthy =
        saved ? resume_sandbox(sandbox, supervisor, config, saved, &resumed, &error)
              : sandbox_open(sandbox, supervisor, config, &error) && sandbox_start(sandbox, &error);
    healthy = healthy && run_jobs(&service, &error);
    sandbox_stop(sandbox, healthy ? NULL : &error);
    sandbox_seal(sandbox);
    report_end(&service);
    sandbox_free(sandbox);
}
