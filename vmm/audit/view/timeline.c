/* Prints a record, or those of a session, as a timeline for a terminal. */
#include <inttypes.h>
#include <string.h>

#include "audit/view/session_view.h"
#include "base/text.h"
#include "base/timestamp.h"

#define MAX_CODE (4 * KIB)
#define MAX_CODE_LINES 20
#define WHAT_COLUMN 38
#define INDENT "             "

static const char signs[] = {
    [TONE_PLAIN] = ' ', [TONE_ROUTINE] = ' ', [TONE_NOTABLE] = '?', [TONE_GRAVE] = '!'};

static void put_escaped(FILE *out, int width, const char *data, size_t size)
{
    autobuffer struct buffer text = {0};
    text_escape(&text, data, size);
    fprintf(out, "%-*.*s", width, (int)text.size, buffer_data(&text));
}

static void put_text(FILE *out, int width, const char *text)
{
    put_escaped(out, width, text, strlen(text));
}

/* A fact that the record does not have is left out. */
static void put_fact(FILE *out, const char *name, const char *pattern, const json_t *object)
{
    autobuffer struct buffer text = {0};
    format_pattern(&text, pattern, object);
    if (text.size == 0)
        return;
    fprintf(out, "%-*s", *name ? 9 : 0, name);
    put_escaped(out, 0, buffer_data(&text), text.size);
    fputc('\n', out);
}

static void put_heading(const struct record_view *view, FILE *out)
{
    put_fact(out, "Task", "{id}", view->summary);
    fprintf(out, "%-9s%s UTC\n", "Began", TIMESTAMP_TEXT(view->began));
    put_fact(out, "Tenant", "{tenant}", view->summary);
    put_fact(out, "Session", "{session}", view->summary);
    put_fact(out, "Labels", "{labels}", view->summary);
    put_fact(out, "Verdict", "[{verdict}][; by the host's evidence alone, {host_verdict}]",
             view->summary);
    fprintf(out, "%-9s%s: ", "Record", integrity_name(view->verification.integrity));
    put_text(out, 0, view->verification.reason);
    fputc('\n', out);
}

static void put_findings(const json_t *findings, FILE *out)
{
    autotext struct event_text formatted = {0};
    size_t index;
    json_t *finding;
    const char *quoted = "";
    json_array_foreach (findings, index, finding) {
        const json_t *origin = json_object_get(finding, "origin");
        event_format(&formatted, finding);
        fprintf(out, "%s%c %-11s", index ? "" : "\n", signs[formatted.tone], formatted.label);
        put_fact(out, "", "{detail}", finding);
        put_fact(out, INDENT,
                 "{rule}, from the {source}[, in task {id}]" FINDING_PLACE "[; see {events}]",
                 finding);
        if (!origin)
            continue;
        /* An excerpt that several findings share is quoted once. */
        json_auto_t *shown = must(json_copy((json_t *)origin));
        if (field_is(origin, "excerpt", quoted))
            json_object_del(shown, "excerpt");
        quoted = field_text(origin, "excerpt");
        event_format(&formatted, shown);
        fputs(INDENT, out);
        put_escaped(out, 0, buffer_data(&formatted.text), formatted.text.size);
        fputc('\n', out);
    }
}

static void put_code(const struct record_view *view, const json_t *listing, FILE *out)
{
    autobuffer struct buffer code = {0};
    record_view_read_file(view, field_text(listing, "name"), MAX_CODE, &code);
    bool is_cut = code.size < field_count(listing, "size");
    for (size_t count = 0; code.size > 0 && count < MAX_CODE_LINES; count++) {
        const char *line = buffer_data(&code), *end = memchr(line, '\n', code.size);
        size_t size = end ? (size_t)(end - line) : code.size;
        fprintf(out, "%*s| ", WHAT_COLUMN, "");
        put_escaped(out, 0, line, size);
        fputc('\n', out);
        buffer_consume(&code, MIN(size + 1, code.size));
    }
    if (is_cut || code.size > 0)
        fprintf(out, "%*s| ...\n", WHAT_COLUMN, "");
}

static void put_events(const struct record_view *view, enum timeline_detail detail, bool with_code,
                       FILE *out)
{
    fprintf(out, "\n  %5s %8s  %-6s %-12s %s\n", "EVENT", "SECONDS", "SOURCE", "KIND", "WHAT");
    autotext struct event_text formatted = {0};
    size_t index;
    json_t *event;
    json_array_foreach (view->events, index, event) {
        size_t folded = detail == TIMELINE_ALL ? 0 : record_view_count_routine(view, index);
        event_format(&formatted, event);
        fprintf(out, "%c %5" PRIu64 " %8.3f  ",
                signs[MAX(formatted.tone, record_view_mark(view, index))],
                field_count(event, "seq"), record_view_elapsed(view, event));
        put_text(out, 6, field_text(event, "source"));
        fputc(' ', out);
        put_text(out, 12, formatted.label);
        fputc(' ', out);
        if (folded)
            fprintf(out, "%zu routine lookups, which --all shows", folded);
        else
            put_escaped(out, 0, buffer_data(&formatted.text), formatted.text.size);
        fputc('\n', out);
        if (with_code && field_is(event, "type", RECORD_FILE) && field_is(event, "role", "code"))
            put_code(view, event, out);
        index += folded ? folded - 1 : 0;
    }
}

void timeline_write(const struct record_view *view, enum timeline_detail detail, FILE *out)
{
    put_heading(view, out);
    put_findings(view->findings, out);
    if (detail != TIMELINE_FINDINGS)
        put_events(view, detail, false, out);
}

bool timeline_write_session(const struct session_view *session, enum timeline_detail detail,
                            FILE *out, struct error *error)
{
    put_fact(out, "Session", "{session}", session->summary);
    put_fact(out, "Tasks", "{tasks}", session->summary);
    put_fact(out, "Verdict", "{verdict}", session->summary);
    put_findings(session->findings, out);
    for (size_t i = 0; detail != TIMELINE_FINDINGS && i < json_array_size(session->tasks); i++) {
        autoview struct record_view view = {0};
        if (!session_view_open(session, i, &view, error))
            return false;
        fputc('\n', out);
        put_heading(&view, out);
        put_events(&view, detail, true, out);
    }
    return true;
}
