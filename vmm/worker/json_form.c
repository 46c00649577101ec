#include "worker/json_form.h"

#include "base/json.h"
#include "proto/results.h"

/* At least the number of values, found without parsing; SIZE_MAX if they nest too deeply. */
static size_t count_values(const char *text, size_t size)
{
    size_t count = 1, depth = 0;
    bool quoted = false;
    for (size_t i = 0; i < size; i++) {
        char c = text[i];
        quoted ^= c == '"';
        i += c == '\\';
        if (quoted)
            continue;
        bool opens = c == '[' || c == '{';
        count += opens || c == ',';
        depth += opens;
        depth -= depth > 0 && (c == ']' || c == '}');
        if (depth > RESULTS_MAX_JSON_DEPTH)
            return SIZE_MAX;
    }
    return count;
}

bool json_form_rewrite(struct buffer *text, size_t *values)
{
    size_t count = count_values(buffer_data(text), text->size);
    if (count > MIN(RESULTS_MAX_FORM_VALUES, RESULTS_MAX_VALUES - *values))
        return false;
    *values += count;
    json_auto_t *value =
        json_loadb(buffer_data(text), text->size, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
    buffer_free(text);
    if (value)
        json_append(text, value, 0);
    return value != NULL;
}
