/* Prints a record as a timeline for a terminal. */
#include <inttypes.h>
#include <string.h>

#include "audit/view/record_view.h"
#include "base/text.h"
#include "base/timestamp.h"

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
    fprintf(out, "%-9s", name);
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
    put_fact(out, "Verdict", "{verdict}", view->summary);
    fprintf(out, "%-9s%s: ", "Record", integrity_name(view->verification.integrity));
    put_text(out, 0, view->verification.reason);
    fputs("\n\n", out);
}

void timeline_write(const struct record_view *view, FILE *out)
{
    static const char signs[] = {
        [TONE_PLAIN] = ' ', [TONE_ROUTINE] = ' ', [TONE_NOTABLE] = '?', [TONE_GRAVE] = '!'};
    put_heading(view, out);
    fprintf(out, "  %5s %8s  %-6s %-12s %s\n", "EVENT", "SECONDS", "SOURCE", "KIND", "WHAT");

    autotext struct event_text formatted = {0};
    size_t index;
    json_t *event;
    json_array_foreach (view->events, index, event) {
        event_format(&formatted, event);
        fprintf(out, "%c %5" PRIu64 " %8.3f  ",
                signs[MAX(formatted.tone, record_view_mark(view, index))],
                field_count(event, "seq"), record_view_elapsed(view, event));
        put_text(out, 6, field_text(event, "source"));
        fputc(' ', out);
        put_text(out, 12, formatted.label);
        fputc(' ', out);
        put_escaped(out, 0, buffer_data(&formatted.text), formatted.text.size);
        fputc('\n', out);
    }
}
