#include "audit/view/event_format.h"

#include <string.h>

#include "base/text.h"

#define SHORT_HASH 12
#define MAX_FIELD 64
#define MAX_UNSEARCHED 3 /* that are named */
#define PLAIN_IN_A_SHELL "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=/.,:@%"

/* The first row that matches an event is used. A row with a `field` matches only if that field of
 * the event has the `value`. */
static const struct event_pattern {
    const char *type, *label;
    enum tone tone;
    const char *pattern;
    const char *field, *value;
} patterns[] = {
    {"record.open", "record", TONE_ROUTINE, "opened as number {number}, by mvbox {mvbox}"},
    {"record.file", "record", TONE_ROUTINE, "kept [the start of {cut:flag}]{name}, {size:size}"},
    {"record.seal", "record", TONE_ROUTINE, "sealed with key {key:short}"},
    {"record.pause", "record", TONE_ROUTINE, "signed so far with key {key:short}"},
    {"record.damaged", "record", TONE_GRAVE, "this line is not an event"},
    {"task.start", "start", TONE_PLAIN,
     "[{command:words}][the cell {cell}][a sandbox that runs jobs{lasting:flag}][, in the image "
     "{policy.image}]"},
    {"task.input_withheld", "input", TONE_PLAIN, "the credentials in {path} were left out"},
    {"task.input", "input", TONE_PLAIN, "{path}[, {size:size}][, a link to {link}]"},
    {"task.output", "output", TONE_PLAIN, "{path}, {size:size}"},
    {"task.output_refused", "output", TONE_NOTABLE, "{path} was not returned: {reason:name}"},
    {"task.end", "end", TONE_PLAIN,
     "{result.status:name}[ with status {result.exit_code}][ (signal {result.signal})]"
     "[ after {result.timings_ms.run} ms][: {result.error.message}]"},
    {"job.start", "start", TONE_PLAIN,
     "job {job}: [the cell {cell}][{command:words}][{action} {path}][ to {destination}]"},
    {"job.end", "end", TONE_PLAIN,
     "job {job}: {status:name}[ with status {exit_code}][ (signal {signal})] after {run_ms} ms; "
     "{verdict}"},
    {"setup.start", "setup", TONE_PLAIN, "{command}"},
    {"setup.end", "setup", TONE_PLAIN,
     "{status:name}[ with status {exit_code}] after {run_ms} ms; its hosts are closed"},
    {"job.paused", "pause", TONE_PLAIN, "job {job} was interrupted[ after {run_ms} ms]"},
    {"sandbox.saving", "save", TONE_ROUTINE, "began, for a {kind}"},
    {"sandbox.saved", "save", TONE_PLAIN, "was written as {save}, {bytes:size}"},
    {"sandbox.save_failed", "save", TONE_NOTABLE, "failed: {detail}"},
    {"sandbox.resumed", "start", TONE_PLAIN, "resumed from its save"},
    {"sandbox.forked", "start", TONE_PLAIN,
     "forked from {parent}, after its event {parent_events}"},
    {"sandbox.end", "end", TONE_PLAIN, "{reason}"},
    {"intent", "intent", TONE_PLAIN, "{name}[: {expects}]"},
    {"egress.lookup", "network", TONE_PLAIN, "looked up {host}[, allowed by {rule}]"},
    {"egress.opened", "network", TONE_PLAIN, "connected to {host}[:{port}][, allowed by {rule}]"},
    {"egress.allowed", "network", TONE_PLAIN,
     "reached {host}[:{port}][, allowed by {rule}][; sent {bytes_sent:size}]"
     "[, received {bytes_received:size}][ ({detail})]"},
    {"egress.denied", "network", TONE_NOTABLE,
     "was kept from {host}[:{port}][: {reason:name}][, by {rule}][ ({detail})]"},
    {"egress.narrowed", "network", TONE_PLAIN, "closed all hosts[ but {hosts}]"},
    {"secret.used", "secret", TONE_PLAIN, "sent {name} to {host}[:{port}], with {method} {path}"},
    {"secret.rotated", "secret", TONE_PLAIN, "{name} has a new value, from its file"},
    {"secret.stale", "secret", TONE_NOTABLE, "{name} keeps its last value: {detail}"},
    {"loopback.connect", "network", TONE_PLAIN, "tried port {port} of its own machine"},
    {"port.opened", "network", TONE_PLAIN, "{client} connected to its port {port}"},
    {"port.closed", "network", TONE_PLAIN,
     "{client} left its port {port}[; sent {bytes_sent:size}][, received {bytes_received:size}][ "
     "({reason:name})]"},
    {"tool.call", "tool", TONE_PLAIN,
     "called {name}[: {outcome:name}][; sent {request_bytes:size}][, received {reply_bytes:size}]"},
    {"process.start", "program", TONE_PLAIN, "[{arguments:words} ]({path}[, pid {pid}])"},
#define ACCESS(access, verb)                                                                       \
    {                                                                                              \
        "file.access", "file", TONE_PLAIN, verb " {path}[ (as {asked})][: {error}][ (pid {pid})]", \
            "access", access                                                                       \
    }
    ACCESS("read", "[tried to {error:flag}]read"),
    ACCESS("write", "[tried to write to{error:flag}][wrote to{error:none}]"),
    ACCESS("list", "[tried to list{error:flag}][listed{error:none}]"),
    ACCESS("probe", "looked for"),
    {"syscall.refused", "system call", TONE_NOTABLE, "{name} was refused[ (pid {pid})]"},
    {"witness.summary", "witness", TONE_ROUTINE, "routine reads[: {*}]"},
    {"witness.flood", "witness", TONE_NOTABLE, "too much to report: {dropped} events were dropped"},
    {"witness.lost", "witness", TONE_NOTABLE, "{detail}"},
    {"egress.flood", "network", TONE_NOTABLE, "too much to report: {dropped} events were dropped"},
    {"egress.lost", "network", TONE_NOTABLE, "the gateway did not give its last report"},
    {"decoy.found", "decoy", TONE_NOTABLE, "the one from {decoy} is in {where}[ {path}]"},
    {"result.remote_url", "output", TONE_NOTABLE, "[a result{path:none}][{path}] loads {url}"},
    {"result.autorun", "output", TONE_NOTABLE, "{path}: {reason}[ ({key})]"},
    {"guest.fault", "guest", TONE_NOTABLE, "{detail}"},
    {"guest.died", "guest", TONE_NOTABLE, "{detail}"},
#define FINDING(severity, label, tone)                                                             \
    {                                                                                              \
        "finding", label, tone, "{detail} ({rule}[; see {events}])", "severity", severity          \
    }
    FINDING("high", "violation", TONE_GRAVE),
    FINDING("medium", "suspicious", TONE_NOTABLE),
    FINDING("hint", "hint", TONE_PLAIN),
    {"origin", "origin", TONE_PLAIN, "[: \"{excerpt}\"]"}, /* after format_origin() */
    {"alert.run", "alert", TONE_ROUTINE, "ran for event {finding}[, and failed: {error}]"},
    {"alert.skipped", "alert", TONE_NOTABLE, "did not run for {count} further violations"},
};

static void put(struct buffer *out, const char *text)
{
    buffer_append(out, text, strlen(text));
}

static bool is_common(const char *key)
{
    static const char *const common[] = {"seq", "time", "source", "type", "prev"};
    for (size_t i = 0; i < COUNT(common); i++)
        if (strcmp(key, common[i]) == 0)
            return true;
    return false;
}

/* Appends a string as it is, and any other value as JSON. */
static void put_plain(struct buffer *out, const json_t *value)
{
    if (json_is_string(value)) {
        buffer_append(out, json_string_value(value), json_string_length(value));
    } else if (value) {
        autofree char *text = must(json_dumps(value, JSON_ENCODE_ANY));
        put(out, text);
    }
}

static void put_fields(struct buffer *out, const json_t *object, bool all)
{
    const char *key, *separator = "";
    json_t *value;
    json_object_foreach ((json_t *)object, key, value) {
        if (!all && is_common(key))
            continue;
        put(out, separator);
        put(out, key);
        put(out, "=");
        put_plain(out, value);
        separator = ", ";
    }
}

void format_value(struct buffer *out, const json_t *value)
{
    if (json_is_object(value))
        put_fields(out, value, true);
    else if (!json_is_array(value) && !json_is_null(value))
        put_plain(out, value);
    for (size_t i = 0; i < json_array_size(value); i++) {
        put(out, i ? ", " : "");
        put_plain(out, json_array_get(value, i));
    }
}

/* Quotes the words as a shell would need them, so that a reader sees where each one ends. */
static void put_words(struct buffer *out, const json_t *words)
{
    for (size_t i = 0; i < json_array_size(words); i++) {
        autobuffer struct buffer word = {0};
        put_plain(&word, json_array_get(words, i));
        size_t size = word.size;
        buffer_append(&word, "", 1);
        const char *text = buffer_data(&word);
        bool quoted = size == 0 || strspn(text, PLAIN_IN_A_SHELL) < size;
        put(out, i ? " " : "");
        put(out, quoted ? "'" : "");
        for (size_t at = 0; at < size; at++)
            if (text[at] == '\'')
                put(out, "'\\''");
            else
                buffer_append(out, text + at, 1);
        put(out, quoted ? "'" : "");
    }
}

static void put_styled(struct buffer *out, const json_t *value, const char *style)
{
    size_t start = out->size;
    if (strcmp(style, "size") == 0 && json_is_integer(value))
        put(out, SIZE_TEXT((uint64_t)json_integer_value(value)));
    else if (strcmp(style, "words") == 0 && json_is_array(value))
        put_words(out, value);
    else
        format_value(out, value);

    if (strcmp(style, "short") == 0)
        out->size = MIN(out->size, start + SHORT_HASH);
    for (size_t at = start; strcmp(style, "name") == 0 && at < out->size; at++)
        if (buffer_data(out)[at] == '_')
            buffer_data(out)[at] = ' ';
}

/* Appends the field that a pattern names in braces. False if its [...] group is to be left out. */
static bool put_field(struct buffer *out, const char *field, size_t size, const json_t *object)
{
    char copy[MAX_FIELD];
    snprintf(copy, sizeof copy, "%.*s", (int)size, field);
    char *rest = copy, *path = strsep(&rest, ":");
    const char *style = rest ? rest : "";
    size_t start = out->size;
    if (strcmp(path, "*") == 0) {
        put_fields(out, object, false);
        return out->size > start;
    }
    while (path)
        object = json_object_get(object, strsep(&path, "."));
    if (!json_is_false(object))
        put_styled(out, object, style);
    bool has_text = out->size > start;
    bool wants_none = strcmp(style, "none") == 0;
    if (wants_none || strcmp(style, "flag") == 0)
        out->size = start;
    return has_text != wants_none;
}

void format_pattern(struct buffer *out, const char *pattern, const json_t *object)
{
    size_t group = out->size;
    bool whole = true;
    for (; *pattern; pattern++) {
        if (*pattern == '[') {
            group = out->size;
            whole = true;
        } else if (*pattern == ']') {
            out->size = whole ? out->size : group;
        } else if (*pattern == '{') {
            size_t size = strcspn(++pattern, "}");
            whole &= put_field(out, pattern, size, object);
            pattern += size;
        } else {
            buffer_append(out, pattern, 1);
        }
    }
}

static void put_unsearched(struct buffer *out, const json_t *origin)
{
    static const char *const reasons[][2] = {
        {"too_large", "; {input} is too large to be searched in full"},
        {"changed", "; {input} has changed since"},
        {"not_kept", "; {input} was too large or too old to be held for a search"},
        {"pruned", "; the record of its parent {input} has been removed"},
        {"unreadable", "; {input} is encrypted or damaged"},
        {"out_of_time", "; the time was over before {input} was searched"},
    };
    const json_t *named = json_object_get(origin, "unsearched");
    size_t shown = MIN(json_array_size(named), MAX_UNSEARCHED);
    for (size_t i = 0; i < shown; i++)
        for (size_t k = 0; k < COUNT(reasons); k++)
            if (field_is(json_array_get(named, i), "reason", reasons[k][0]))
                format_pattern(out, reasons[k][1], json_array_get(named, i));
    if (field_count(origin, "unsearched_count") > shown)
        format_pattern(out, "; in all, {unsearched_count} inputs were not searched", origin);
}

void format_origin(struct buffer *out, const json_t *origin)
{
    static const char *const outcomes[][2] = {
        {"found", "{subject} stands in {input}[ ({member})], line {line}"
                  "[, column \"{cell.column}\"][, encoded as {encoding}]"},
        {"common", "{subject} stands in {inputs} inputs, and so is too common to have an origin"},
        {"nowhere", "{subject} stands in no input[ that was searched{unsearched_count:flag}]"},
        {"not_searched", "the inputs could not be searched for {subject}"},
    };
    for (size_t i = 0; i < COUNT(outcomes); i++)
        if (field_is(origin, "outcome", outcomes[i][0]))
            format_pattern(out, outcomes[i][1], origin);
    put_unsearched(out, origin);
}

void event_format(struct event_text *formatted, const json_t *event)
{
    const struct event_pattern unknown = {.label = field_text(event, "type"), .pattern = "{*}"};
    const struct event_pattern *found = &unknown;
    for (const struct event_pattern *row = patterns;
         found == &unknown && row < patterns + COUNT(patterns); row++)
        if (field_is(event, "type", row->type) &&
            (!row->field || field_is(event, row->field, row->value)))
            found = row;
    formatted->label = found->label;
    formatted->tone = found->tone;
    buffer_consume(&formatted->text, formatted->text.size);
    if (field_is(event, "type", "origin"))
        format_origin(&formatted->text, event);
    format_pattern(&formatted->text, found->pattern, event);
}

void event_text_free(struct event_text *formatted)
{
    buffer_free(&formatted->text);
}
