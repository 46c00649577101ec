/* Writes a record as one HTML page: the verdict first, and then the evidence for it. */
#include <inttypes.h>
#include <string.h>

#include "audit/view/page.h"
#include "audit/view/record_view.h"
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

static void put_header(const struct record_view *view, FILE *out)
{
    const struct verdict *verdict = verdicts;
    while (verdict < verdicts + COUNT(verdicts) - 1 &&
           strcmp(verdict->name, record_view_verdict(view)) != 0)
        verdict++;
    fprintf(out, "<header class=\"card %s\">\n", verdict->class);
    page_format(out, "<p class=\"eyebrow\">mvbox task ", "{id}", view->summary, "</p>\n");
    fprintf(out, "<h1>%s</h1>\n<p>%s</p>\n<dl>\n<div><dt>Began</dt><dd>%s UTC</dd></div>\n",
            verdict->title, verdict->meaning, TIMESTAMP_TEXT(view->began));
    put_fact(out, "Ended", "{status:name}[ with status {exit_code}]", view->summary);
    put_fact(out, "Tenant", "{tenant}", view->summary);
    put_fact(out, "Session", "{session}", view->summary);
    put_fact(out, "Labels", "{labels}", view->summary);

    enum integrity integrity = view->verification.integrity;
    fprintf(out, "<div><dt>Record</dt><dd class=\"%s\">%s: ",
            integrity > INTEGRITY_PAUSED ? "grave" : "plain", integrity_name(integrity));
    page_wrap(out, "", view->verification.reason, "</dd></div>\n</dl>\n</header>\n");
}

static void put_finding(FILE *out, const json_t *finding)
{
    autotext struct event_text formatted = {0};
    event_format(&formatted, finding);
    fprintf(out, "<div class=\"finding %s\">", tone_classes[formatted.tone]);
    page_wrap(out, "<span class=\"tag\">", formatted.label, "</span><div>");
    page_format(out, "<p>", "{detail}", finding, "</p>");
    page_wrap(out, "<p class=\"soft\">", field_text(finding, "rule"),
              field_is(finding, "source", "host") ? " &middot; seen by the host"
                                                  : " &middot; reported by the guest");
    size_t index;
    json_t *number;
    json_array_foreach (json_object_get(finding, "events"), index, number)
        fprintf(out, "%s<a href=\"#e%lld\">event %lld</a>", index ? ", " : " &middot; ",
                json_integer_value(number), json_integer_value(number));
    fputs("</p></div></div>\n", out);
}

static void put_findings(const struct record_view *view, FILE *out)
{
    if (!record_view_find(view, "finding"))
        return;
    fputs("<h2>Findings</h2>\n<div class=\"card flush\">\n", out);
    size_t index;
    json_t *event;
    json_array_foreach (view->events, index, event)
        if (field_is(event, "type", "finding"))
            put_finding(out, event);
    fputs("</div>\n", out);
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
        fputs("<h3>What it did</h3>\n<p class=\"soft\">No connection, tool call, program or access "
              "outside /task was recorded.</p>\n",
              out);
    fputs("</div>\n</div>\n", out);
}

static void put_source(const struct record_view *view, FILE *out, const json_t *listing)
{
    const char *name = field_text(listing, "name");
    autoclose int fd = record_name_is_valid(name) ? folder_read(view->reader.folder, name) : -1;
    autofree char *code = must(malloc(MAX_CODE));
    ssize_t size = read(fd, code, MAX_CODE);
    fputs("<div class=\"card flush\">", out);
    page_format(out, "<h3>", "{path}, {size:size}", listing, "</h3>\n");
    if (size > 0)
        page_code(out, code, (size_t)size);
    if (size < 0)
        fputs("<p class=\"soft\">The record has lost this file.</p>", out);
    else if ((uint64_t)size < field_count(listing, "size") ||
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
            fputs("<div class=\"card flush\"><h3>The command</h3>\n", out);
            page_code(out, buffer_data(&command), command.size);
            fputs("</div>\n", out);
        }
        if (field_is(event, "type", RECORD_FILE) &&
            (field_is(event, "role", "code") || field_is(event, "role", "script")))
            put_source(view, out, event);
    }
}

static void put_timeline(const struct record_view *view, FILE *out)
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
        fprintf(out,
                "<tr id=\"e%" PRIu64 "\" class=\"%s\"><td class=\"number\">%" PRIu64
                "</td><td class=\"number\">%.3f</td>",
                number, tone_classes[tone], number, record_view_elapsed(view, event));
        page_wrap(out, "<td class=\"narrow soft\">", field_text(event, "source"), "</td>");
        page_wrap(out, "<td class=\"narrow kind\">", formatted.label, "</td><td>");
        page_bytes(out, buffer_data(&formatted.text), formatted.text.size);
        fputs("</td></tr>\n", out);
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

void report_write(const struct record_view *view, FILE *out)
{
    page_begin(out, field_text(view->summary, "id"));
    put_header(view, out);
    put_findings(view, out);
    put_behaviour(view, out);
    put_code(view, out);
    put_timeline(view, out);
    fputs("<h2>Files</h2>\n<div class=\"pair\">\n", out);
    put_files(view, out, "In", "task.input");
    put_files(view, out, "Out", "task.output");
    fputs("</div>\n", out);
    put_policy(view, out);
    fputs("<footer>What the host saw holds whatever the guest did; what the guest reported holds "
          "only while its kernel did. This page is a view of the record, and is not signed: "
          "<code>mvbox audit verify</code> checks the record itself.</footer>\n",
          out);
    page_end(out);
}
