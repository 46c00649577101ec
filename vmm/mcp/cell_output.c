#include "mcp/cell_output.h"

#include <fnmatch.h>
#include <string.h>

#include "mcp/tool_result.h"

#define MAX_NAME 500

static void add_line(struct tool_call *call, const char *text, size_t size)
{
    struct plain_text plain = {0};
    plain_text_add(&plain, text, size, &call->values);
    plain_text_add(&plain, "\n", size > 0 && text[size - 1] != '\n', &call->values);
    plain_text_end(&plain, &call->values);
}

/* What is not a string is shown as JSON. */
static void add_value(struct tool_call *call, const json_t *value)
{
    autobuffer struct buffer text = {0};
    if (json_is_string(value)) {
        add_line(call, json_string_value(value), json_string_length(value));
    } else if (value) {
        json_append(&text, value, JSON_ENCODE_ANY);
        add_line(call, buffer_data(&text), text.size);
    }
}

/* Whether the text only names an object, as <IPython.core.display.Markdown object> does. */
static bool says_nothing(const char *text)
{
    return !*text ||
           (strlen(text) < MAX_NAME && !strchr(text, '\n') && fnmatch("<*>", text, 0) == 0);
}

void cell_output_add_result(struct tool_call *call, const json_t *result)
{
    static const char *const images[][2] = {{"png", "image/png"}, {"jpeg", "image/jpeg"}};
    static const char *const readable[] = {"markdown", "latex", "json", "html"};
    for (size_t i = 0; i < COUNT(images); i++) {
        json_t *data = json_object_get(result, images[i][0]);
        if (data) {
            tool_result_add_image(call, images[i][1], json_incref(data));
            return;
        }
    }
    const char *text = field_text(result, "text");
    const json_t *shown = NULL;
    for (size_t i = 0; !shown && i < COUNT(readable) && says_nothing(text); i++)
        shown = json_object_get(result, readable[i]);
    add_value(call, shown ? shown : json_object_get(result, "text"));
    /* Without --html, all that is left of such a result is its text, or its MIME types. */
    bool is_for_display =
        says_nothing(text) &&
        fnmatch("<@(IPython.*|@(application|image|text)/*)>", text, FNM_EXTMATCH) == 0;
    call->has_unseen_result |= !shown && (is_for_display || json_object_get(result, "svg") ||
                                          json_object_get(result, "extra"));
}

void cell_output_add_exception(struct tool_call *call, const json_t *exception)
{
    add_value(call, json_object_get(exception, "traceback"));
}
