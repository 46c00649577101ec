#include "mcp/outcome.h"

#include <stdarg.h>
#include <string.h>

#include "base/text.h"
#include "base/utf8.h"

#define MAX_IMAGES 8
#define MAX_IMAGE (4 * MIB) /* as base64 */
#define MAX_FINDINGS 10
#define MAX_REMARK 1200

static void remark(struct use *use, const char *format, va_list arguments) PRINTF(2, 0);

/* It may quote the guest, who must not get a line of its own. */
static void remark(struct use *use, const char *format, va_list arguments)
{
    char text[MAX_REMARK];
    vsnprintf(text, sizeof text, format, arguments);
    buffer_append(&use->remarks, "mvbox: ", strlen("mvbox: "));
    text_escape(&use->remarks, text, utf8_whole(text, strlen(text)));
    buffer_append(&use->remarks, "\n", 1);
}

void outcome_remark(struct use *use, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    remark(use, format, arguments);
    va_end(arguments);
}

void outcome_fail(struct use *use, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    remark(use, format, arguments);
    va_end(arguments);
    use->failed = true;
    outcome_send(use, NULL);
}

void outcome_add_image(struct use *use, const char *type, json_t *data)
{
    json_auto_t *owned = data;
    if (json_string_length(owned) <= MAX_IMAGE && json_array_size(use->images) < MAX_IMAGES)
        json_push(use->images,
                  json_pack("{s:s, s:s, s:O}", "type", "image", "mimeType", type, "data", owned));
    else
        use->images_left_out++;
}

static void add_text(json_t *content, const struct buffer *text)
{
    if (text->size > 0)
        json_push(content, json_pack("{s:s, s:o}", "type", "text", "text",
                                     json_bytes(buffer_data(text), text->size)));
}

/* Each of the two gets half of the room, and what the other leaves of its half. */
static bool add_excerpts(struct use *use, json_t *content)
{
    const struct excerpt *excerpts[] = {&use->output, &use->values};
    size_t room = use->mcp->settings->max_text;
    bool cut = false;
    for (size_t i = 0; i < COUNT(excerpts); i++) {
        autobuffer struct buffer text = {0};
        cut |= excerpt_write(excerpts[i], room - MIN(excerpts[!i]->size, room / 2), &text);
        add_text(content, &text);
    }
    if (cut)
        outcome_remark(use,
                       "the output was cut to %s. Ask for less, or write it to a file and read "
                       "that in pieces.",
                       SIZE_TEXT(room));
    if (use->images_left_out)
        outcome_remark(use, "%zu images were left out: a result has up to %d, of up to %s each.",
                       use->images_left_out, MAX_IMAGES, SIZE_TEXT(MAX_IMAGE / 4 * 3));
    return cut || use->images_left_out;
}

/* The gravest come first. */
static json_t *remark_on_findings(struct use *use, const json_t *end)
{
    static const char *const severities[] = {"high", "medium", "hint"};
    const json_t *findings = json_object_get(end, "findings");
    json_t *shown = must(json_array());
    if (json_array_size(findings) > 0)
        outcome_remark(
            use, "verdict: %s. This is on record, and the policy cannot be changed from here.",
            field_text(end, "verdict"));
    for (size_t rank = 0; rank < COUNT(severities); rank++) {
        for (size_t i = 0; i < json_array_size(findings) && json_array_size(shown) < MAX_FINDINGS;
             i++) {
            json_t *finding = json_array_get(findings, i);
            if (!field_is(finding, "severity", severities[rank]))
                continue;
            outcome_remark(use, "  the task %.300s (%s, %s)", field_text(finding, "detail"),
                           field_text(finding, "rule"), severities[rank]);
            json_push(shown, json_incref(finding));
        }
    }
    if (json_array_size(findings) > json_array_size(shown))
        outcome_remark(use, "  and %zu more", json_array_size(findings) - json_array_size(shown));
    return shown;
}

void outcome_send(struct use *use, const json_t *end)
{
    json_t *content = must(json_array());
    bool cut = add_excerpts(use, content);
    json_t *findings = remark_on_findings(use, end);
    json_array_extend(content, use->images);
    if (json_array_size(content) == 0 && use->remarks.size == 0)
        outcome_remark(use, "done, with no output.");
    add_text(content, &use->remarks);
    json_t *facts = json_pack(
        "{s:O*, s:O*, s:O*, s:O*, s:O*, s:o, s:b}", "sandbox",
        json_object_get(use->mcp->client.facts, "id"), "job", json_object_get(end, "job"), "status",
        json_object_get(end, "status"), "exit_code", json_object_get(end, "exit_code"), "verdict",
        json_object_get(end, "verdict"), "findings", findings, "truncated", cut || use->truncated);
    use_respond(use, json_pack("{s:o, s:b, s:{s:o}}", "content", content, "isError", use->failed,
                               "_meta", "mvbox", facts));
}
