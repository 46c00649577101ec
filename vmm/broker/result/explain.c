#include "broker/result/explain.h"

#include <inttypes.h>
#include <signal.h>
#include <stdarg.h>
#include <string.h>

#include "audit/lines.h"
#include "audit/view/event_format.h"
#include "base/text.h"
#include "vm/layers.h"

#define MAX_LINES 10
#define MAX_ORIGINS 5
#define MAX_REFUSALS_SHOWN 10

/* What is not UTF-8 is escaped here, as it would be when it is shown. */
void explain_add(json_t *lines, const char *format, ...)
{
    char line[2048];
    autobuffer struct buffer escaped = {0};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    text_escape(&escaped, line, strlen(line));
    json_push(lines, json_bytes(buffer_data(&escaped), escaped.size));
}

/* If a host was looked up and then denied, only the denial is shown. */
static bool is_superseded(const json_t *finding, const json_t *findings)
{
    const char *last_word = strrchr(field_text(finding, "detail"), ' ');
    if (!field_is(finding, "rule", rules[RULE_EGRESS_UNEXPECTED].id) || !last_word)
        return false;
    for (size_t i = 0; i < json_array_size(findings); i++) {
        const json_t *other = json_array_get(findings, i);
        const char *at = strstr(field_text(other, "detail"), last_word);
        if (at && at[strlen(last_word)] == ':')
            return true;
    }
    return false;
}

/* The hint is shown only on a terminal, because a prompt-injected agent reads stderr too and must
 * not learn how to get through. A person may paste the rule into a shell, so a host with any
 * special character gets no hint. */
static void suggest_rule(json_t *lines, const json_t *denials)
{
    const json_t *first = json_array_get(denials, 0);
    const char *host = field_text(first, "host");
    bool is_ipv6 = strchr(host, ':');
    if (*host && !host[strspn(host, "abcdefghijklmnopqrstuvwxyz0123456789.:_-")])
        explain_add(lines, "if the task should get there, pass --allow %s%s%s:%u",
                    is_ipv6 ? "[" : "", host, is_ipv6 ? "]" : "",
                    (unsigned)field_count(first, "port"));
}

/* A declared purpose says what was expected of the task. Without one, the verdict has to. */
static void add_headline(json_t *lines, const char *verdict, const struct intent *intent)
{
    bool is_clean = strcmp(verdict, "clean") == 0;
    const char *predicate = "";
    if (strcmp(intent_name(intent), "any") == 0)
        predicate = strcmp(verdict, "violation") == 0    ? " did what its policy forbids"
                    : strcmp(verdict, "suspicious") == 0 ? " did something that deserves a look"
                    : is_clean                           ? " did something unusual"
                                                         : " was not fully observed";
    explain_add(lines, "%s: %s%s", is_clean ? "note" : verdict, intent_subject(intent), predicate);
}

/* A model may be reading these lines, so only a person gets the excerpt. */
static void explain_origins(json_t *lines, const struct origins *origins, const json_t *findings,
                            bool for_person)
{
    json_auto_t *told = must(json_object());
    const char *excerpt = "";
    for (size_t i = 0; i < json_array_size(findings) && json_object_size(told) < MAX_ORIGINS; i++) {
        const json_t *finding = json_array_get(findings, i);
        const json_t *origin = origins_find(origins, finding);
        const char *subject = field_text(finding, "subject");
        if (!json_object_get(finding, "origin") || json_object_get(told, subject))
            continue;
        json_put(told, subject, json_null());
        autobuffer struct buffer text = {0};
        if (json_is_null(json_object_get(finding, "origin")))
            format_pattern(&text, "{origin_note}", finding);
        else if (field_is(origin, "outcome", "found"))
            format_origin(&text, origin);
        else /* a later search has not found it again */
            format_pattern(&text, "{subject} stands in {origin.input}, line {origin.line}",
                           finding);
        /* An excerpt follows the last of the lines that share it. */
        if (*excerpt && !field_is(origin, "excerpt", excerpt))
            explain_add(lines, "    \"%s\"", excerpt);
        explain_add(lines, "  %.*s", (int)text.size, buffer_data(&text));
        excerpt = for_person ? field_text(origin, "excerpt") : "";
    }
    if (*excerpt)
        explain_add(lines, "    \"%s\"", excerpt);
}

static void explain_verdict(json_t *lines, const struct job_outcome *outcome, bool for_person)
{
    json_auto_t *in_order = outcome_findings(outcome);
    json_auto_t *findings = judge_sort_findings(in_order);
    const char *verdict = judge_verdict(in_order);
    bool incomplete = strcmp(verdict, "incomplete") == 0;
    if (incomplete && (outcome->ending->has_error || !in_order))
        return;
    size_t shown = 0;
    for (size_t i = 0; i < json_array_size(findings); i++) {
        const json_t *finding = json_array_get(findings, i);
        if (field_is(finding, "rule", rules[RULE_CODE_ENVIRONMENT].id) ||
            is_superseded(finding, findings))
            continue;
        if (shown == 0)
            add_headline(lines, verdict, &outcome->sandbox->config->intent);
        if (shown++ < MAX_LINES)
            explain_add(lines, "  %.400s", field_text(finding, "detail"));
    }
    if (shown > MAX_LINES)
        explain_add(lines, "  and %zu more", shown - MAX_LINES);
    explain_origins(lines, &outcome->sandbox->origins, findings, for_person);
    if (outcome->ending->status == STATUS_STOPPED)
        explain_add(lines,
                    "it was stopped, and its files and results are withheld (--on-violation)");
    if (shown > 0)
        explain_add(lines, "'mvbox audit show %s' has the evidence", outcome->sandbox->id);
}

static void explain_files(json_t *lines, const struct outputs *outputs)
{
    size_t refused = 0;
    for (size_t i = 0; i < outputs->count; i++) {
        const struct returned_file *file = &outputs->files[i];
        if (file->refused && refused++ < MAX_REFUSALS_SHOWN)
            explain_add(lines, "'%.200s' was not returned: %s", file->path,
                        refusal_text(file->refusal));
    }
    if (refused > MAX_REFUSALS_SHOWN)
        explain_add(lines, "%zu more files were not returned; --json lists them",
                    refused - MAX_REFUSALS_SHOWN);
}

static void explain_dropped_files(json_t *lines, const json_t *paths)
{
    size_t count = json_array_size(paths);
    for (size_t i = 0; i < MIN(count, MAX_REFUSALS_SHOWN); i++)
        explain_add(lines, "'%.200s' was dropped: give --out DIR to receive it",
                    json_string_value(json_array_get(paths, i)));
    if (count > MAX_REFUSALS_SHOWN)
        explain_add(lines, "more files were dropped");
}

static void explain_limits(json_t *lines, const struct job_outcome *outcome)
{
    const struct settings *settings = &outcome->sandbox->resources.settings;
    unsigned limits = outcome->capture->exit.limits;
    if (limits & LIMIT_PIDS)
        explain_add(lines, "the task reached its limit of %" PRIu64 " processes (--pids)",
                    settings->pids);
    if (limits & LIMIT_DISK)
        explain_add(lines, "the task filled its %s of writable space (--disk)",
                    SIZE_TEXT(settings->disk));
    if (outcome->capture->results_cut_short)
        explain_add(
            lines,
            "some of the cell's results were lost: it ended while writing them, or they are over "
            "%s",
            SIZE_TEXT(RESULTS_MAX_BYTES));
    if (outcome->ending->status == STATUS_OUT_OF_MEMORY)
        explain_add(lines, "the task ran out of its %s of memory (--memory)",
                    SIZE_TEXT(settings->memory));
    else if (outcome->ending->status == STATUS_TIMEOUT)
        explain_add(lines, "the task timed out after %g s (--timeout)",
                    (double)outcome->timeout_ms / 1000);
    else if (outcome->ending->status == STATUS_OUTPUT_LIMIT)
        explain_add(lines, "the task was stopped after %s of output (--max-output)",
                    SIZE_TEXT(outcome->sandbox->config->max_output));
}

json_t *explain_outcome(const struct job_outcome *outcome, bool for_person)
{
    json_t *lines = must(json_array());
    /* The user has chosen emulation, and most hosts delegate no cgroup. */
    for (size_t i = 0; outcome->sandbox->started && i < LAYER_COUNT; i++)
        if (outcome->sandbox->missing_layers & layers[i].layer & ~(LAYER_HARDWARE | LAYER_CGROUP))
            explain_add(lines, "warning: ran without the protection '%s'; see 'mvbox doctor'",
                        layers[i].name);
    explain_files(lines, outcome->outputs);
    if (!outcome->answer)
        workspace_explain(outcome->sandbox, lines);
    explain_dropped_files(lines, outcome->capture->dropped_files);
    explain_limits(lines, outcome);
    /* As a shell does, which keeps quiet about a reader that has left. */
    int signal = outcome->capture->exit.signal;
    if (outcome->ending->status == STATUS_SIGNALED && signal != SIGPIPE)
        explain_add(lines, "the task died of signal %d (%s)", signal, strsignal(signal));
    if (outcome->ending->has_error && outcome->ending->status != STATUS_STOPPED)
        explain_add(lines, "%s", outcome->ending->error.message);
    explain_verdict(lines, outcome, for_person);
    if (for_person && !outcome->answer)
        suggest_rule(lines, outcome->sandbox->judge.denials);
    return lines;
}

void explain_show(const json_t *lines)
{
    for (size_t i = 0; i < json_array_size(lines); i++)
        log_line("%s", json_string_value(json_array_get(lines, i)));
}
