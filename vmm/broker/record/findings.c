#include "broker/record/findings.h"

#include "broker/sandbox.h"

#define MAX_BY_SEVERITY 200 /* in one list; the record's events hold the rest */

/* A rule's first finding from each source is always added, so that a full list gives the verdicts
 * of a whole one. */
static void add(json_t *findings, json_t *finding)
{
    size_t of_severity = 0, of_rule = 0;
    for (size_t i = 0; i < json_array_size(findings); i++) {
        const json_t *other = json_array_get(findings, i);
        bool alike = field_is(other, "severity", field_text(finding, "severity"));
        of_severity += alike;
        of_rule += alike && field_is(other, "rule", field_text(finding, "rule")) &&
                   field_is(other, "source", field_text(finding, "source"));
    }
    if (of_severity < MAX_BY_SEVERITY || of_rule == 0)
        json_push(findings, json_incref(finding));
}

void findings_settle(struct sandbox *sandbox)
{
    egress_settle(&sandbox->egress);
    if (witness_has_news(&sandbox->witness))
        witness_sum_up(sandbox, true);
    sandbox->leak_scan = (struct leak_scan){0};
    judge_conclude(&sandbox->judge);

    json_auto_t *findings = judge_take_findings(&sandbox->judge);
    /* A VM that has to be stopped must not run on during a search. */
    if (!sandbox->failed)
        origins_search(sandbox, findings);
    json_auto_t *numbers = must(json_array());
    for (const struct job *job = sandbox->jobs.list; job; job = job->next)
        if (job->number)
            json_push(numbers, json_integer((json_int_t)job->number));
    if (!sandbox->findings.settled)
        sandbox->findings.settled = must(json_array());
    size_t index;
    json_t *finding;
    json_array_foreach (findings, index, finding) {
        json_put(finding, "jobs", json_incref(numbers));
        add(sandbox->findings.settled, finding);
        for (struct job *job = sandbox->jobs.list; job; job = job->next)
            if (job->number)
                add(job->findings, finding);
    }
}

void findings_conclude(struct sandbox *sandbox)
{
    judge_conclude(&sandbox->judge);
    json_auto_t *findings = findings_list(sandbox);
    origins_search(sandbox, findings);
}

json_t *findings_list(const struct sandbox *sandbox)
{
    if (!sandbox->judge.findings)
        return NULL;
    json_t *all = must(json_array());
    json_array_extend(all, sandbox->findings.settled);
    json_array_extend(all, sandbox->judge.findings);
    return all;
}

void findings_free(struct findings *findings)
{
    json_decref(findings->settled);
    findings->settled = NULL;
}
