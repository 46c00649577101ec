#include "audit/view/record_view.h"

#include "audit/judge/judge.h"
#include "base/timestamp.h"

#define MAX_EXCERPT (4 * KIB)
#define MIN_FOLDED 3

static bool verify(struct record_view *view, const struct home *home, const char *name,
                   const char *key_file, struct error *error)
{
    autoverifier struct verifier verifier = {0};
    struct verification *verification = &view->verification;
    if (!verifier_open(&verifier, home, key_file, name, LEDGER_LOOK_UP, error) ||
        !verifier_check(&verifier, name, verification, error))
        return false;
    return (verification->integrity != INTEGRITY_PRUNED &&
            verification->integrity != INTEGRITY_MISSING) ||
           fail_as(error, ERROR_INPUT, "the record '%s' is %s (%s)", name,
                   integrity_name(verification->integrity), verification->reason);
}

static void mark_evidence(struct record_view *view, const json_t *finding)
{
    autotext struct event_text formatted = {0};
    event_format(&formatted, finding);
    size_t index;
    json_t *number;
    json_array_foreach (json_object_get(finding, "events"), index, number) {
        json_t *mark = json_array_get(view->marks, (size_t)json_integer_value(number) - 1);
        json_integer_set(mark, MAX(json_integer_value(mark), formatted.tone));
    }
}

bool record_view_read_file(const struct record_view *view, const char *name, size_t limit,
                           struct buffer *out)
{
    autoclose int fd = record_name_is_valid(name) ? folder_read(view->reader.folder, name) : -1;
    ssize_t size = read(fd, buffer_reserve(out, limit), limit);
    out->size += (size_t)MAX(size, 0);
    return size >= 0;
}

/* An origin follows the findings that it is for. Its excerpt is a file of the record. */
static void add_origin(const struct record_view *view, json_t *findings, json_t *origin)
{
    autobuffer struct buffer text = {0};
    if (record_view_read_file(view, field_text(origin, "excerpt_file"), MAX_EXCERPT, &text))
        json_put(origin, "excerpt", json_bytes(buffer_data(&text), text.size));
    size_t index;
    json_t *finding;
    json_array_foreach (findings, index, finding)
        if (record_lacks_origin(finding) &&
            field_is(finding, "subject", field_text(origin, "subject")))
            json_object_set(finding, "origin", origin);
}

static void collect_findings(struct record_view *view)
{
    json_auto_t *findings = must(json_array());
    size_t index;
    json_t *event;
    json_array_foreach (view->events, index, event) {
        if (field_is(event, "type", "origin"))
            add_origin(view, findings, event);
        if (!field_is(event, "type", "finding"))
            continue;
        json_t *finding = must(json_copy(event));
        json_object_set(finding, "cell",
                        json_object_get(event, "cell") ?: json_object_get(view->summary, "cell"));
        json_push(findings, finding);
    }
    view->findings = judge_sort_findings(findings);
}

/* Records of earlier releases have none, and credit the host with what the guest's agent said. */
static void add_host_verdict(struct record_view *view)
{
    const json_t *result = json_object_get(record_view_find(view, "task.end"), "result");
    json_object_set(view->summary, "host_verdict", json_object_get(result, "host_verdict"));
}

bool record_view_read(struct record_view *view, const struct home *home, const char *name,
                      const char *key_file, struct error *error)
{
    *view =
        (struct record_view){RECORD_READER_CLOSED, .events = json_array(), .marks = json_array()};
    if (!verify(view, home, name, key_file, error))
        return false;
    if (!record_reader_open(&view->reader, home, name))
        return fail_errno_as(error, ERROR_INPUT, "cannot read the record '%s'", name);
    view->summary = record_reader_summarize(&view->reader, name);
    record_reader_add_findings(&view->reader, view->summary, NULL);
    view->began = timestamp_of(field_text(view->summary, "time"));

    autolines struct lines lines = {view->reader.events};
    while (lines_next(&lines)) {
        json_push(view->events, lines.event
                                    ? json_incref(lines.event)
                                    : json_pack("{s:I, s:s}", "seq", (json_int_t)lines.number,
                                                "type", "record.damaged"));
        json_push(view->marks, json_integer(TONE_PLAIN));
        if (field_is(lines.event, "type", "finding"))
            mark_evidence(view, lines.event);
    }
    collect_findings(view);
    add_host_verdict(view);
    return true;
}

void record_view_free(struct record_view *view)
{
    if (!view->events)
        return;
    record_reader_close(&view->reader);
    json_decref(view->summary);
    json_decref(view->events);
    json_decref(view->marks);
    json_decref(view->findings);
}

json_t *record_view_find(const struct record_view *view, const char *type)
{
    size_t index;
    json_t *event;
    json_array_foreach (view->events, index, event)
        if (field_is(event, "type", type))
            return event;
    return NULL;
}

enum tone record_view_mark(const struct record_view *view, size_t index)
{
    return (enum tone)json_integer_value(json_array_get(view->marks, index));
}

size_t record_view_count_routine(const struct record_view *view, size_t index)
{
    size_t end = index;
    while (rules_is_routine(json_array_get(view->events, end)) &&
           record_view_mark(view, end) == TONE_PLAIN)
        end++;
    return end - index >= MIN_FOLDED ? end - index : 0;
}

double record_view_elapsed(const struct record_view *view, const json_t *event)
{
    int64_t timestamp = timestamp_of(field_text(event, "time"));
    return timestamp && view->began ? (double)(timestamp - view->began) / 1e6 : 0;
}

const char *record_view_verdict(const struct record_view *view)
{
    if (view->verification.integrity == INTEGRITY_ALTERED)
        return "altered";
    const char *verdict = field_text(view->summary, "verdict");
    return *verdict ? verdict : "running";
}
