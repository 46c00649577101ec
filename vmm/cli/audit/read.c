/* mvbox audit list, show, report and follow. */
#include <fcntl.h>
#include <string.h>

#include "audit/follow.h"
#include "audit/judge/rules.h"
#include "audit/record_list.h"
#include "audit/view/session_view.h"
#include "base/text.h"
#include "base/timestamp.h"
#include "cli/audit/audit.h"

#define MAX_COMMAND_SHOWN 60
#define MAX_SESSION_SHOWN 40

static bool allows(const json_t *set, const json_t *object, const char *key)
{
    return filter_allows(set, json_string_value(json_object_get(object, key)));
}

static bool matches(const struct filter *filter, const json_t *summary)
{
    const char *name;
    json_t *values;
    json_object_foreach (filter->labels, name, values)
        if (!allows(values, json_object_get(summary, "labels"), name))
            return false;
    int64_t began = timestamp_of(field_text(summary, "time"));
    return began >= filter->since && began < filter->until &&
           allows(filter->sessions, summary, "session") &&
           allows(filter->tenants, summary, "tenant") &&
           allows(filter->verdicts, summary, "verdict");
}

static bool has_rule(const json_t *wanted, const json_t *summary)
{
    const json_t *names = json_object_get(summary, "rules");
    for (size_t i = 0; i < json_array_size(names); i++)
        if (json_object_get(wanted, json_string_value(json_array_get(names, i))))
            return true;
    return !wanted;
}

/* A misspelt rule would select nothing, which looks like good news. */
static bool check_rules(json_t *wanted, struct error *error)
{
    const char *name;
    json_t *unused;
    json_object_foreach (wanted, name, unused) {
        enum rule_id rule = RULE_NONE + 1;
        while (rule < RULES && strcmp(rules[rule].id, name) != 0)
            rule++;
        if (rule == RULES)
            return misused(error,
                           "there is no rule '%.60s': give one such as egress.denied; "
                           "docs/evidence.md lists them",
                           name);
    }
    return true;
}

/* The summaries of the records that pass the filter, oldest first; NULL with an error. */
static json_t *select_records(const struct inquiry *inquiry, struct error *error)
{
    const struct filter *filter = &inquiry->options->filter;
    json_auto_t *all = check_rules(filter->rules, error)
                           ? record_list(&inquiry->home, filter->since, error)
                           : NULL;
    json_auto_t *chosen = all ? must(json_array()) : NULL;
    size_t index;
    json_t *summary;
    json_array_foreach (all, index, summary) {
        autoreader struct record_reader reader = RECORD_READER_CLOSED;
        if (!matches(filter, summary))
            continue;
        if (!record_reader_open(&reader, &inquiry->home, field_text(summary, "id")) &&
            errno_is_shortage(errno)) {
            record_reader_fail(field_text(summary, "id"), error);
            return NULL;
        }
        record_reader_add_details(&reader, summary);
        if (has_rule(filter->rules, summary))
            json_array_append(chosen, summary);
    }
    return json_incref(chosen);
}

static void print_cell(const char *pattern, const json_t *summary, int width, size_t most)
{
    autobuffer struct buffer raw = {0};
    autobuffer struct buffer text = {0};
    format_pattern(&raw, pattern, summary);
    size_t size = MIN(raw.size, most);
    while (size > 0 && size < raw.size && (buffer_data(&raw)[size] & 0xc0) == 0x80)
        size--; /* to the start of a character */
    text_escape(&text, buffer_data(&raw), size);
    buffer_append(&text, "...", size < raw.size ? 3 : 0);
    printf("%-*.*s%s", width, (int)text.size, buffer_data(&text), width ? " " : "\n");
}

static void print_row(const json_t *summary)
{
    bool sealed = field_is(summary, "state", "sealed");
    print_cell("{id}", summary, 17, RECORD_MAX_NAME);
    printf("%-20s ", TIMESTAMP_TEXT(timestamp_of(field_text(summary, "time"))));
    print_cell("{verdict}[-{verdict:none}]", summary, 11, RECORD_MAX_NAME);
    json_auto_t *gravest =
        json_pack("{s:O*}", "rule", json_array_get(json_object_get(summary, "rules"), 0));
    print_cell("{rule}[-{rule:none}]", gravest, 18, RECORD_MAX_NAME);
    bool is_ended = field_is(summary, "status", "cancelled") &&
                    json_is_true(json_object_get(summary, "ended_by_client"));
    print_cell(is_ended ? "ended"
               : sealed ? "{status:name}[ {exit_code}]"
                        : "{state:name}",
               summary, 11, RECORD_MAX_NAME);
    print_cell("{tenant}[-{tenant:none}]", summary, 10, MAX_SESSION_SHOWN);
    print_cell("{session}[-{session:none}]", summary, 12, MAX_SESSION_SHOWN);
    print_cell("{command:words}[--code {cell}][(lasting){lasting:flag}]", summary, 0,
               MAX_COMMAND_SHOWN);
}

bool audit_list(struct inquiry *inquiry, struct error *error)
{
    json_auto_t *chosen = select_records(inquiry, error);
    if (!chosen)
        return false;
    if (inquiry->options->json) {
        follow_print(chosen);
        return true;
    }
    printf("%-17s %-20s %-11s %-18s %-11s %-10s %-12s %s\n", "ID", "BEGAN (UTC)", "VERDICT", "RULE",
           "STATUS", "TENANT", "SESSION", "COMMAND");
    for (size_t i = 0; i < json_array_size(chosen); i++)
        print_row(json_array_get(chosen, i));
    return true;
}

/* Reads the record that was named into `view`, or else the session's into `session`. */
static bool read_choice(const struct inquiry *inquiry, struct record_view *view,
                        struct session_view *session, struct error *error)
{
    const struct options *options = inquiry->options;
    bool has_filter = false;
    EACH_SETTING (flag, &options->line.flags)
        has_filter |= (flag->option->groups & FOR_RECORD_FILTER) != 0;
    if (inquiry->name ? has_filter : json_object_size(options->filter.sessions) != 1)
        return misused(error, "after '%s', give ID alone, or one --session and any other filters",
                       options->command->name);
    if (inquiry->name)
        return record_view_read(view, &inquiry->home, inquiry->name, options->audit.key, error);
    json_auto_t *rows = select_records(inquiry, error);
    if (rows && json_array_size(rows) == 0)
        return fail_as(error, ERROR_INPUT,
                       "no record of the session '%.100s' was found: 'mvbox audit list' shows them",
                       json_object_iter_key(json_object_iter(options->filter.sessions)));
    return rows && session_view_read(session, &inquiry->home, rows, options->audit.key, error);
}

/* Unless `id` is NULL, each line gets it. */
static void print_events(const struct record_view *view, const json_t *events, json_t *id)
{
    size_t index;
    json_t *event;
    json_array_foreach (events, index, event) {
        json_object_set(event, "id", id ?: json_object_get(event, "id"));
        follow_print(event);
    }
    if (view->verification.integrity > INTEGRITY_PAUSED)
        log_line("warning: the record%s%s is %s: %s", id ? " " : "",
                 id ? json_string_value(id) : "", integrity_name(view->verification.integrity),
                 view->verification.reason);
}

static bool print_session(const struct session_view *session, bool only_findings,
                          struct error *error)
{
    for (size_t i = 0; only_findings && i < json_array_size(session->findings); i++)
        follow_print(json_array_get(session->findings, i));
    for (size_t i = 0; i < json_array_size(session->tasks); i++) {
        autoview struct record_view view = {0};
        if (!session_view_open(session, i, &view, error))
            return false;
        print_events(&view, only_findings ? NULL : view.events,
                     json_object_get(view.summary, "id"));
    }
    return true;
}

bool audit_show(struct inquiry *inquiry, struct error *error)
{
    const struct options *options = inquiry->options;
    bool only_findings = options->audit.only_findings;
    enum timeline_detail detail = only_findings              ? TIMELINE_FINDINGS
                                  : options->audit.shows_all ? TIMELINE_ALL
                                                             : TIMELINE_FOLDED;
    autoview struct record_view view = {0};
    autosession struct session_view session = {0};
    if (!read_choice(inquiry, &view, &session, error))
        return false;
    if (!inquiry->name)
        return options->json ? print_session(&session, only_findings, error)
                             : timeline_write_session(&session, detail, stdout, error);
    if (options->json)
        print_events(&view, only_findings ? view.findings : view.events, NULL);
    else
        timeline_write(&view, detail, stdout);
    return true;
}

/* The page holds the task's code, so it is made as private as the record. */
static FILE *create_page(const char *path)
{
    autoclose int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    FILE *out = fd < 0 ? NULL : fdopen(fd, "w");
    if (out)
        take_fd(&fd);
    return out;
}

bool audit_report(struct inquiry *inquiry, struct error *error)
{
    const char *path = inquiry->options->audit.html;
    autoview struct record_view view = {0};
    autosession struct session_view session = {0};
    if (!path)
        return fail_as(error, ERROR_USAGE, "say where the page goes: --html FILE");
    if (!read_choice(inquiry, &view, &session, error))
        return false;
    FILE *out = strcmp(path, "-") == 0 ? stdout : create_page(path);
    if (out && inquiry->name)
        report_write(&view, out);
    bool is_whole = !out || inquiry->name || report_write_session(&session, out, error);
    if (out == stdout)
        return is_whole;
    bool is_written = out && !ferror(out);
    is_written &= out && fclose(out) == 0;
    return is_whole && (is_written || fail_errno_as(error, ERROR_OUTPUT,
                                                    "cannot write the --html file '%s'", path));
}

bool audit_follow(struct inquiry *inquiry, struct error *error)
{
    const struct options *options = inquiry->options;
    return follow_records(&inquiry->home,
                          &(struct follow_options){options->audit.cursor, options->filter.since,
                                                   options->audit.format, options->audit.once},
                          error);
}
