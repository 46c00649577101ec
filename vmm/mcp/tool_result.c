#include "mcp/tool_result.h"

#include <stdarg.h>
#include <string.h>

#include "base/text.h"
#include "base/utf8.h"

#define MAX_IMAGES 8
#define MAX_IMAGE (4 * MIB) /* as base64 */
#define MAX_FINDINGS 10
#define MAX_NOTE 1200

static void add_note(struct tool_call *call, const char *format, va_list arguments) PRINTF(2, 0);

/* A note may quote the guest, so it is escaped: the guest must not forge a line of mvbox's. */
static void add_note(struct tool_call *call, const char *format, va_list arguments)
{
    char text[MAX_NOTE];
    vsnprintf(text, sizeof text, format, arguments);
    buffer_append(&call->notes, "mvbox: ", strlen("mvbox: "));
    text_escape(&call->notes, text, utf8_whole(text, strlen(text)));
    buffer_append(&call->notes, "\n", 1);
}

void tool_result_note(struct tool_call *call, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    add_note(call, format, arguments);
    va_end(arguments);
}

void tool_result_fail(struct tool_call *call, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    add_note(call, format, arguments);
    va_end(arguments);
    call->failed = true;
    tool_result_send(call, NULL);
}

void tool_result_add_image(struct tool_call *call, const char *type, json_t *data)
{
    json_auto_t *owned = data;
    if (json_string_length(owned) <= MAX_IMAGE && json_array_size(call->images) < MAX_IMAGES)
        json_push(call->images,
                  json_pack("{s:s, s:s, s:O}", "type", "image", "mimeType", type, "data", owned));
    else
        call->images_left_out++;
}

/* Some clients show a model only the structured content, so that has the text too, as `key`. */
static void add_text(json_t *content, json_t *structured, const char *key,
                     const struct buffer *text)
{
    if (text->size == 0)
        return;
    json_t *string = json_bytes(buffer_data(text), text->size);
    json_push(content, json_pack("{s:s, s:O}", "type", "text", "text", string));
    json_put(structured, key, string);
}

/* The output and the values each get half of --max-text, and what the other does not need. */
static bool add_excerpts(struct tool_call *call, json_t *content, json_t *structured)
{
    for (size_t i = 0; i < COUNT(call->printed); i++)
        plain_text_end(&call->printed[i], &call->output);
    const struct excerpt *excerpts[] = {&call->output, &call->values};
    size_t room = call->mcp->settings->max_text;
    bool cut = false;
    for (size_t i = 0; i < COUNT(excerpts); i++) {
        autobuffer struct buffer text = {0};
        cut |= excerpt_write(excerpts[i], room - MIN(excerpts[!i]->size, room / 2), &text);
        add_text(content, structured, i ? "value" : "output", &text);
    }
    if (cut)
        tool_result_note(call,
                         "the output was cut to %s. Ask for less, or write it to a file and read "
                         "that in pieces.",
                         SIZE_TEXT(room));
    if (call->images_left_out)
        tool_result_note(call, "%zu images were left out: a result has up to %d, of up to %s each.",
                         call->images_left_out, MAX_IMAGES, SIZE_TEXT(MAX_IMAGE / 4 * 3));
    return cut || call->images_left_out;
}

/* Reports the findings, the most severe first, and returns those that it reported. */
static json_t *note_findings(struct tool_call *call, const json_t *end)
{
    static const char *const severities[] = {"high", "medium", "hint"};
    const json_t *findings = json_object_get(end, "findings");
    json_t *shown = must(json_array());
    if (json_array_size(findings) > 0)
        tool_result_note(
            call, "verdict: %s. This is on record, and the policy cannot be changed from here.",
            field_text(end, "verdict"));
    for (size_t rank = 0; rank < COUNT(severities); rank++) {
        for (size_t i = 0; i < json_array_size(findings) && json_array_size(shown) < MAX_FINDINGS;
             i++) {
            json_t *finding = json_array_get(findings, i);
            if (!field_is(finding, "severity", severities[rank]))
                continue;
            tool_result_note(call, "  the task %.300s (%s, %s)", field_text(finding, "detail"),
                             field_text(finding, "rule"), severities[rank]);
            json_push(shown, json_incref(finding));
        }
    }
    if (json_array_size(findings) > json_array_size(shown))
        tool_result_note(call, "  and %zu more",
                         json_array_size(findings) - json_array_size(shown));
    return shown;
}

void tool_result_send(struct tool_call *call, const json_t *end)
{
    const struct mcp_sandbox *sandbox = call->sandbox;
    json_t *content = must(json_array());
    json_t *structured =
        must(json_pack("{s:s*}", "handle", sandbox && *sandbox->handle ? sandbox->handle : NULL));
    bool cut = add_excerpts(call, content, structured);
    json_t *findings = note_findings(call, end);
    json_array_extend(content, call->images);
    if (json_array_size(content) == 0 && call->notes.size == 0)
        tool_result_note(call, "done, with no output.");
    add_text(content, structured, "notes", &call->notes);
    json_t *info = json_pack("{s:O*, s:O*, s:O*, s:O*, s:O*, s:o, s:b}", "sandbox",
                             json_object_get(sandbox ? sandbox->client.info : NULL, "id"), "job",
                             json_object_get(end, "job"), "status", json_object_get(end, "status"),
                             "exit_code", json_object_get(end, "exit_code"), "verdict",
                             json_object_get(end, "verdict"), "findings", findings, "truncated",
                             cut || call->truncated);
    json_object_update(structured, info);
    tool_call_respond(call,
                      json_pack("{s:o, s:o, s:b, s:{s:o}}", "content", content, "structuredContent",
                                structured, "isError", call->failed, "_meta", "mvbox", info));
}

json_t *tool_result_schema(void)
{
    static const char *const fields[][2] = {
        {"handle", "string"},  {"output", "string"},    {"value", "string"},  {"notes", "string"},
        {"sandbox", "string"}, {"job", "integer"},      {"status", "string"}, {"verdict", "string"},
        {"findings", "array"}, {"truncated", "boolean"}};
    json_t *properties = must(json_pack("{s:{s:[s, s]}}", "exit_code", "type", "integer", "null"));
    for (size_t i = 0; i < COUNT(fields); i++)
        json_put(properties, fields[i][0], json_pack("{s:s}", "type", fields[i][1]));
    return json_pack("{s:s, s:o, s:[s, s]}", "type", "object", "properties", properties, "required",
                     "findings", "truncated");
}
