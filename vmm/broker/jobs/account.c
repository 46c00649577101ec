#include "broker/jobs/account.h"

#include <sys/stat.h>

#include "broker/jobs/job.h"

#define MAX_BY_SEVERITY 200 /* in one list; the record's events hold the rest */
#define REPORT_STEP (16 * KIB)

/* The copies of inputs are listed only at the end, and take their space at once. */
static void meter(void *owner, json_t *event)
{
    struct keeper *keeper = owner;
    bool is_copied =
        field_is(event, "type", "task.input") && keeper->plan.record.keep_inputs != KEEP_NEVER;
    if (is_copied || (field_is(event, "type", RECORD_FILE) && !field_is(event, "role", "input")))
        keeper->kept_bytes += align_up(field_count(event, "size"), RECORD_UNIT);
}

void account_open(struct keeper *keeper)
{
    keeper->findings = must(json_array());
    keeper->meter = (struct listener){meter, keeper};
    events_listen(&keeper->task.events, &keeper->meter);
}

static void add(json_t *findings, json_t *finding)
{
    size_t alike = 0;
    for (size_t i = 0; i < json_array_size(findings); i++)
        alike += field_is(json_array_get(findings, i), "severity", field_text(finding, "severity"));
    if (alike < MAX_BY_SEVERITY)
        json_push(findings, json_incref(finding));
}

static void share_out(struct keeper *keeper)
{
    struct judge *judge = &keeper->task.judge;
    judge_conclude(judge);
    json_auto_t *findings = judge_take_findings(judge);
    json_auto_t *numbers = must(json_array());
    for (const struct job *job = keeper->jobs; job && json_array_size(findings); job = job->next)
        if (job->number)
            json_push(numbers, json_integer((json_int_t)job->number));
    size_t index;
    json_t *finding;
    json_array_foreach (findings, index, finding) {
        json_put(finding, "jobs", json_incref(numbers));
        add(keeper->findings, finding);
        for (struct job *job = keeper->jobs; job; job = job->next)
            if (job->number)
                add(job->findings, finding);
    }
}

/* Many cells touch no file, and a summary of nothing is not worth its line. That the kernel has no
 * witness is news each time. */
static bool has_news(const struct witness *witness)
{
    bool news = !witness->heard || witness->seen || witness->programs || witness->dropped;
    for (size_t i = 0; i < COUNT(witness->counters); i++)
        news |= witness->counters[i] > 0;
    for (size_t i = 0; i < COUNT(witness->raised); i++)
        news |= witness->raised[i] > 0;
    return news;
}

void account_settle(struct keeper *keeper)
{
    struct sandbox *sandbox = &keeper->task.sandbox;
    egress_settle(&sandbox->egress);
    if (has_news(&sandbox->witness))
        witness_sum_up(&sandbox->witness, true);
    share_out(keeper);
}

void account_close(struct keeper *keeper)
{
    share_out(keeper);
    json_array_extend(keeper->task.judge.findings, keeper->findings);
}

const char *account_find_violation(const struct keeper *keeper)
{
    const json_t *lists[] = {keeper->findings, keeper->task.judge.findings};
    for (size_t list = 0; list < COUNT(lists); list++)
        for (size_t i = 0; i < json_array_size(lists[list]); i++)
            if (field_is(json_array_get(lists[list], i), "severity", "high"))
                return field_text(json_array_get(lists[list], i), "detail");
    return "";
}

void account_report(struct keeper *keeper)
{
    struct task *task = &keeper->task;
    struct stat status;
    if (keeper->measured_events == task->events.count ||
        fstat(task->recording.record.chain.fd, &status) < 0)
        return;
    keeper->measured_events = task->events.count;
    uint64_t bytes = keeper->kept_bytes + align_up((uint64_t)status.st_size, RECORD_UNIT);
    if ((!keeper->reported_bytes || bytes >= keeper->reported_bytes + REPORT_STEP) &&
        control_send(keeper->control.fd,
                     json_pack("{s:s, s:I}", "type", "record", "bytes", (json_int_t)bytes), -1))
        keeper->reported_bytes = bytes;
}

uint64_t account_measure_sealed(const struct keeper *keeper)
{
    struct home home;
    struct error error;
    autoclose int folder =
        home_open(&home, false, &error) ? folder_open(home.records, keeper->task.id, false) : -1;
    home_close(&home);
    return folder_size(folder, RECORD_UNIT);
}
