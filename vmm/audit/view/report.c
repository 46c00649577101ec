/* Writes a record, or a session, as one HTML page: the verdict first, and then the evidence for it.
 */
#include <inttypes.h>
#include <string.h>

#include "audit/judge/rules.h"
#include "audit/view/page.h"
#include "audit/view/session_view.h"
#include "base/timestamp.h"

/* These limits keep the page small enough to open. The timeline shows the evidence of findings even
 * beyond them. */
#define MAX_ACTIONS 6
#define MAX_FILES 200
#define MAX_ROWS 3000
#define MAX_CODE MIB

static const char *const tone_classes[] = {[TONE_PLAIN] = "plain",
                                           [TONE_ROUTINE] = "routine",
                                           [TONE_NOTABLE] = "notable",
                                           [TONE_GRAVE] = "grave"};

static const struct verdict {
    const char *name, *class, *title, *meaning;
} verdicts[] = {
    {"clean", "good", "Clean", "Nothing was seen that the task&#39;s policy or intent rules out."},
    {"suspicious", "notable", "Suspicious", "The task probed its surroundings."},
    {"violation", "grave", "Violation", "The task tried what its policy or intent forbids."},
    {"running", "routine", "Still running", "This is what the task has done so far."},
    {"altered", "grave", "Altered record",
     "It fails its check, so nothing below can be relied on."},
    {"incomplete", "notable", "Incomplete", "Evidence is missing, so the task cannot be cleared."},
};

static void put_fact(FILE *out, const char *name, const char *pattern, const json_t *object)
{
    char before[64];
    snprintf(before, sizeof before, "<div><dt>%s</dt><dd>", name);
    page_format(out, before, pattern, object, "</dd></div>\n");
}

static const struct verdict *find_verdict(const char *name)
{
    const struct verdict *verdict = verdicts;
    while (verdict < verdicts + COUNT(verdicts) - 1 && strcmp(verdict->name, name) != 0)
        verdict++;
    return verdict;
}

/* The events of a session's tasks are told apart by the task's place in it, from 1. */
static void put_anchor(FILE *out, const char *before, size_t task, uint64_t event)
{
    fprintf(out, "%se%" PRIu64, before, event);
    if (task)
        fprintf(out, "-%zu", task);
    fputc('"', out);
}

static void put_header(const struct record_view *view, size_t task, FILE *out)
{
    const struct verdict *verdict = find_verdict(record_view_verdict(view));
    put_anchor(out, "<header id=\"", task, 0);
    fprintf(out, " class=\"card %s%s\">\n", verdict->class, task ? " task" : "");
    page_format(out, "<p class=\"eyebrow\">mvbox task ", "{id}", view->summary, "</p>\n");
    fprintf(out, "<h1>%s</h1>\n<p>%s</p>\n<dl>\n", verdict->title, verdict->meaning);
    if (json_object_get(view->summary, "host_verdict")) {
        verdict = find_verdict(field_text(view->summary, "host_verdict"));
        fprintf(out,
                "<div><dt>By the host&#39;s evidence alone</dt><dd class=\"%s\">%s</dd></div>\n",
                verdict->class, verdict->title);
    }
    fprintf(out, "<div><dt>Began</dt><dd>%s UTC</dd></div>\n", TIMESTAMP_TEXT(view->began));
    put_fact(out, "Ended", "{status:name}[ with status {exit_code}]", view->summary);
    put_fact(out, "Tenant", "{tenant}", view->summary);
    put_fact(out, "Session", "{session}", view->summary);
    put_fact(out, "Labels", "{labels}", view->summary);

    enum integrity integrity = view->verification.integrity;
    fprintf(out, "<div><dt>Record</dt><dd class=\"%s\">%s: ",
            integrity > INTEGRITY_PAUSED ? "grave" : "plain", integrity_name(integrity));
    page_wrap(out, "", view->verification.reason, "</dd></div>\n</dl>\n</header>\n");
}

/* `tasks` is NULL, or those of the session. *quoted is the last excerpt, which is not repeated. */
static void put_finding(FILE *out, const json_t *finding, const json_t *tasks, const char **quoted)
{
    const json_t *origin = json_object_get(finding, "origin");
    size_t task = json_array_size(tasks), index;
    while (task > 0 && !field_is(json_array_get(tasks, task - 1), "id", field_text(finding, "id")))
        task--;
    autotext struct event_text formatted = {0};
    event_format(&formatted, finding);
    fprintf(out, "<div class=\"finding %s\">", tone_classes[formatted.tone]);
    page_wrap(out, "<span class=\"tag\">", formatted.label, "</span><div>");
    page_format(out, "<p>", "{detail}", finding, "</p>");
    fputs("<p class=\"soft\">", out);
    page_format(out, "", "{rule}[, in task {id}]" FINDING_PLACE, finding, "");
    json_t *number;
    json_array_foreach (json_object_get(finding, "events"), index, number) {
        fputs(index ? ", " : " &middot; ", out);
        put_anchor(out, "<a href=\"#", task, (uint64_t)json_integer_value(number));
        fprintf(out, ">event %lld</a>", json_integer_value(number));
    }
    fputs("</p>", out);
    if (origin) {
        autobuffer struct buffer text = {0};
        format_origin(&text, origin);
        fprintf(out, "<div class=\"origin%s\"><p>",
                field_is(origin, "outcome", "found") ? "" : " soft");
        page_bytes(out, buffer_data(&text), text.size);
        fputs("</p>", out);
        if (!field_is(origin, "excerpt", *quoted))
            page_format(out, "<blockquote>", "{excerpt}", origin, "</blockquote>");
        *quoted = field_text(origin, "excerpt");
        fputs("</div>", out);
    }
    fputs("</div></div>\n", out);
}

/* The host's findings and the guest's are shown apart: the host's first, unless the guest has
 * reported something graver. */
static void put_findings(FILE *out, const json_t *findings, const json_t *tasks)
{
    const char *gravest = field_text(json_array_get(findings, 0), "severity"), *quoted = "";
    bool of_host = false;
    for (size_t i = 0; field_is(json_array_get(findings, i), "severity", gravest) && *gravest; i++)
        of_host |= field_is(json_array_get(findings, i), "source", "host");
    fputs(json_array_size(findings) ? "<h2>Findings</h2>\n" : "", out);
    for (int group = 0; group < 2; group++, of_host = !of_host) {
        size_t count = 0, index;
        json_t *finding;
        json_array_foreach (findings, index, finding) {
            if (field_is(finding, "source", "host") != of_host)
                continue;
            if (count++ == 0)
                fprintf(out, "<div class=\"card flush\"><h3>%s</h3>\n",
                        of_host ? "Seen by the host, and true whatever the guest did"
                                : "Reported by the guest, and true unless its kernel has fallen");
            put_finding(out, finding, tasks, &quoted);
        }
        fputs(count ? "</div>\n" : "", out);
    }
}

static void put_intent(const struct record_view *view, FILE *out)
{
    const json_t *intent = record_view_find(view, "intent");
    fputs("<div class=\"card\"><h3>What it was for</h3>\n", out);
    page_format(out, "<p class=\"name\">", "{name}", intent, "</p>\n");
    fputs(intent ? "<ul>\n" : "<ul>\n<li class=\"soft\">No intent was recorded.</li>\n", out);
    size_t index;
    json_t *expected;
    json_array_foreach (json_object_get(intent, "expects"), index, expected)
        if (json_is_string(expected))
            page_wrap(out, "<li>", json_string_value(expected), "</li>\n");
    fputs("</ul></div>\n", out);
}

/* Lists the events whose types begin with `prefix`, the gravest first. Returns their number. */
static size_t put_actions(const struct record_view *view, FILE *out, const char *title,
                          const char *prefix)
{
    static const enum tone order[] = {TONE_GRAVE, TONE_NOTABLE, TONE_PLAIN};
    autotext struct event_text formatted = {0};
    size_t count = 0, index;
    json_t *event;
    for (const enum tone *tone = order; tone < order + COUNT(order); tone++) {
        json_array_foreach (view->events, index, event) {
            if (record_view_mark(view, index) != *tone ||
                (*tone == TONE_PLAIN && rules_is_routine(event)) ||
                strncmp(field_text(event, "type"), prefix, strlen(prefix)) != 0 ||
                count++ >= MAX_ACTIONS)
                continue;
            if (count == 1)
                fprintf(out, "<h3>%s</h3>\n<ul>\n", title);
            event_format(&formatted, event);
            fprintf(out, "<li class=\"%s\">", tone_classes[*tone]);
            page_bytes(out, buffer_data(&formatted.text), formatted.text.size);
            fputs("</li>\n", out);
        }
    }
    if (count > MAX_ACTIONS)
        fprintf(out, "<li class=\"soft\">and %zu more</li>\n", count - MAX_ACTIONS);
    fputs(count ? "</ul>\n" : "", out);
    return count;
}

static void put_behaviour(const struct record_view *view, FILE *out)
{
    static const struct {
        const char *title, *prefix;
    } kinds[] = {{"Its use of the network", "egress."},
                 {"Ports of its own machine", "loopback."},
                 {"Its use of files outside /task", "file."},
                 {"System calls", "syscall."},
                 {"Tools", "tool."},
                 {"Programs that it started", "process."}};
    fputs("<h2>Intent and behaviour</h2>\n<div class=\"pair uneven\">\n", out);
    put_intent(view, out);
    fputs("<div class=\"card\">\n", out);
    size_t count = 0;
    for (size_t i = 0; i < COUNT(kinds); i++)
        count += put_actions(view, out, kinds[i].title, kinds[i].prefix);
    if (count == 0)
        fputs(
            "<h3>What it did</h3>\n<p class=\"soft\">No connection, tool call, program or unusual "
            "access outside /task was recorded.</p>\n",
            out);
    fputs("</div>\n</div>\n", out);
}

static void put_source(const struct record_view *view, FILE *out, const json_t *listing)
{
    autobuffer struct buffer code = {0};
    bool is_there = record_view_read_file(view, field_text(listing, "name"), MAX_CODE, &code);
    fputs("<div class=\"card flush\">", out);
    page_format(out, "<h3>", "{path}, {size:size}", listing, "</h3>\n");
    if (code.size > 0)
        page_code(out, buffer_data(&code), code.size);
    if (!is_there)
        fputs("<p class=\"soft\">The record has lost this file.</p>", out);
    else if (code.size < field_count(listing, "size") ||
             json_is_true(json_object_get(listing, "cut")))
        fputs("<p class=\"soft\">This is only its beginning.</p>", out);
    fputs("</div>\n", out);
}

static void put_code(const struct record_view *view, FILE *out)
{
    fputs("<h2>Code</h2>\n", out);
    size_t index;
    json_t *event;
    json_array_foreach (view->events, index, event) {
        autobuffer struct buffer command = {0};
        if (field_is(event, "type", "task.start") || field_is(event, "type", "job.start"))
            format_pattern(&command, "{command:words}", event);
        if (command.size > 0) {
            page_format(out, "<div class=\"card flush\"><h3>", "The command[ of job {job}]", event,
                        "</h3>\n");
            page_code(out, buffer_data(&command), command.size);
            fputs("</div>\n", out);
        }
        if (field_is(event, "type", RECORD_FILE) &&
            (field_is(event, "role", "code") || field_is(event, "role", "script")))
            put_source(view, out, event);
    }
}

static void put_routine(const struct record_view *view, size_t task, size_t first, size_t count,
                        FILE *out)
{
    autotext struct event_text formatted = {0};
    fprintf(out, "<details><summary>%zu routine lookups</summary>\n", count);
    for (size_t i = first; i < MIN(first + count, MAX_ROWS); i++) {
        const json_t *event = json_array_get(view->events, i);
        event_format(&formatted, event);
        fputs("<p", out);
        if (i > first)
            put_anchor(out, " id=\"", task, field_count(event, "seq"));
        fputc('>', out);
        page_bytes(out, buffer_data(&formatted.text), formatted.text.size);
        fputs("</p>\n", out);
    }
    fputs("</details>", out);
}

static void put_timeline(const struct record_view *view, size_t task, FILE *out)
{
    fputs("<h2>Timeline</h2>\n<div class=\"card flush\"><table class=\"timeline\">\n<tr><th "
          "class=\"number\">Event</th><th class=\"number\">Seconds</th><th>Source</th><th>Kind</th>"
          "<th>What happened</th></tr>\n",
          out);
    autotext struct event_text formatted = {0};
    size_t omitted = 0, index;
    json_t *event;
    json_array_foreach (view->events, index, event) {
        event_format(&formatted, event);
        enum tone tone = MAX(formatted.tone, record_view_mark(view, index));
        if (index >= MAX_ROWS && tone < TONE_NOTABLE && !field_is(event, "type", "task.end")) {
            omitted++;
            continue;
        }
        uint64_t number = field_count(event, "seq");
        size_t folded = record_view_count_routine(view, index);
        put_anchor(out, "<tr id=\"", task, number);
        fprintf(out,
                " class=\"%s\"><td class=\"number\">%" PRIu64 "</td><td class=\"number\">%.3f</td>",
                tone_classes[folded ? TONE_ROUTINE : tone], number,
                record_view_elapsed(view, event));
        page_wrap(out, "<td class=\"narrow soft\">", field_text(event, "source"), "</td>");
        page_wrap(out, "<td class=\"narrow kind\">", formatted.label, "</td><td>");
        if (folded)
            put_routine(view, task, index, folded, out);
        else
            page_bytes(out, buffer_data(&formatted.text), formatted.text.size);
        fputs("</td></tr>\n", out);
        index += folded ? folded - 1 : 0;
    }
    fputs("</table>\n", out);
    if (omitted > 0)
        fprintf(out,
                "<p class=\"soft\">%zu ordinary events are left out here; <code>mvbox audit "
                "show</code> has them all.</p>\n",
                omitted);
    fputs("</div>\n", out);
}

static void put_files(const struct record_view *view, FILE *out, const char *title,
                      const char *prefix)
{
    fprintf(out, "<div class=\"card flush\"><h3>%s</h3>\n<table>\n", title);
    size_t count = 0, index;
    json_t *event;
    json_array_foreach (view->events, index, event) {
        if (strncmp(field_text(event, "type"), prefix, strlen(prefix)) != 0 || count++ >= MAX_FILES)
            continue;
        page_wrap(out, "<tr><td>", field_text(event, "path"), "");
        page_format(out, "<span class=\"size\">", "{size:size}", event, "</span>");
        page_format(out, "<span class=\"hash\">",
                    "{sha256}[a link to {link}][not returned: {reason:name}]", event, "</span>");
        fputs("</td></tr>\n", out);
    }
    if (count == 0)
        fputs("<tr><td class=\"soft\">None</td></tr>\n", out);
    if (count > MAX_FILES)
        fprintf(out, "<tr><td class=\"soft\">and %zu more</td></tr>\n", count - MAX_FILES);
    fputs("</table></div>\n", out);
}

/* Shows whatever the policy holds, so that a setting of a later release needs no code here. */
static void put_setting(FILE *out, const char *key, json_t *value)
{
    json_auto_t *setting = json_pack("{s:o, s:O}", "key", json_text(key), "value", value);
    autobuffer struct buffer text = {0};
    const char *unit = strrchr(key, '_');
    bool is_size = unit && strcmp(unit, "_bytes") == 0;
    if (is_size)
        json_put(setting, "key", json_bytes(key, (size_t)(unit - key)));
    format_pattern(&text, is_size ? "{value:size}" : "{value}", setting);
    if (text.size == 0)
        return;
    fputs(text.size > 32 ? "<div class=\"wide\">" : "<div>", out);
    page_format(out, "<dt>", "{key:name}", setting, "</dt>");
    fputs("<dd>", out);
    page_bytes(out, buffer_data(&text), text.size);
    fputs("</dd></div>\n", out);
}

static void put_policy(const struct record_view *view, FILE *out)
{
    const json_t *start = record_view_find(view, "task.start");
    fputs("<h2>Policy</h2>\n<div class=\"card\"><dl class=\"grid\">\n", out);
    const char *key;
    json_t *value;
    json_object_foreach (json_object_get(start, "policy"), key, value)
        if (strcmp(key, "in") != 0)
            put_setting(out, key, value);
    page_format(out, "<div class=\"wide\"><dt>SHA-256 of the image</dt><dd class=\"mono\">",
                "{image.sha256}", start, "</dd></div>\n");
    page_format(out, "<div class=\"wide\"><dt>SHA-256 of the kernel</dt><dd class=\"mono\">",
                "{kernel.sha256}", start, "</dd></div>\n");
    fputs("</dl></div>\n", out);
}

static void put_all_files(const struct record_view *view, FILE *out)
{
    fputs("<h2>Files</h2>\n<div class=\"pair\">\n", out);
    put_files(view, out, "In", "task.input");
    put_files(view, out, "Out", "task.output");
    fputs("</div>\n", out);
}

static void put_footer(FILE *out)
{
    fputs("<footer>This page is a view of the record, and is not signed: <code>mvbox audit "
          "verify</code> checks the record itself.</footer>\n",
          out);
    page_end(out);
}

void report_write(const struct record_view *view, FILE *out)
{
    page_begin(out, "task", field_text(view->summary, "id"));
    put_header(view, 0, out);
    put_findings(out, view->findings, NULL);
    put_behaviour(view, out);
    put_code(view, out);
    put_timeline(view, 0, out);
    put_all_files(view, out);
    put_policy(view, out);
    put_footer(out);
}

static void put_tasks(const json_t *tasks, FILE *out)
{
    fputs("<h2>Tasks</h2>\n<div class=\"card flush\"><table>\n<tr><th>Task</th><th>Began (UTC)</th>"
          "<th>Verdict</th><th>What it ran</th></tr>\n",
          out);
    size_t index;
    json_t *task;
    json_array_foreach (tasks, index, task) {
        const struct verdict *verdict = find_verdict(field_text(task, "verdict"));
        put_anchor(out, "<tr><td class=\"narrow mono\"><a href=\"#", index + 1, 0);
        page_wrap(out, ">", field_text(task, "id"), "</a></td>");
        fprintf(out, "<td class=\"narrow\">%s</td><td class=\"narrow kind %s\">%s</td><td>",
                TIMESTAMP_TEXT(timestamp_of(field_text(task, "time"))), verdict->class,
                verdict->title);
        page_format(out, "", "{command:words}{cell}[a sandbox that runs jobs{lasting:flag}]", task,
                    "");
        fputs("</td></tr>\n", out);
    }
    fputs("</table></div>\n", out);
}

bool report_write_session(const struct session_view *session, FILE *out, struct error *error)
{
    const struct verdict *verdict = find_verdict(field_text(session->summary, "verdict"));
    page_begin(out, "session", field_text(session->summary, "session"));
    fprintf(out, "<header class=\"card %s\">\n", verdict->class);
    page_format(out, "<p class=\"eyebrow\">mvbox session ", "{session}", session->summary,
                "</p>\n");
    fprintf(out, "<h1>%s</h1>\n<p>This is the gravest verdict among its tasks.</p>\n</header>\n",
            verdict->title);
    put_findings(out, session->findings, session->tasks);
    put_tasks(session->tasks, out);
    for (size_t i = 0; i < json_array_size(session->tasks); i++) {
        autoview struct record_view view = {0};
        if (!session_view_open(session, i, &view, error))
            return false;
        put_header(&view, i + 1, out);
        put_all_files(&view, out);
        put_code(&view, out);
        put_timeline(&view, i + 1, out);
    }
    put_footer(out);
    return true;
}
