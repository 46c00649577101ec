#include "config/record_settings.h"

#include <string.h>

#include "base/text.h"

#define MAX_LABELS 64
#define MAX_TAG 1024

/* Filters compare a session or a label byte for byte, so the record must hold it unchanged. */
bool record_settings_check_tag(const char *option, const char *text, struct error *error)
{
    autobuffer struct buffer repaired = {0};
    size_t size = strlen(text);
    return (size <= MAX_TAG && text_repair(&repaired, text, size)) ||
           misused(error, "--%s is '%.40s': give at most %d bytes of UTF-8", option, text, MAX_TAG);
}

bool record_settings_add_label(struct record_settings *settings, const char *text,
                               struct error *error)
{
    json_t **labels = &settings->tags.labels;
    size_t size = strcspn(text, "=");
    if (size == 0 || !text[size])
        return misused(error, "--label is '%s': give NAME=VALUE, such as team=billing", text);
    if (!record_settings_check_tag("label", text, error))
        return false;
    if (!*labels)
        *labels = must(json_object());
    json_object_setn_new(*labels, text, size, json_text(text + size + 1));
    return json_object_size(*labels) <= MAX_LABELS ||
           misused(error, "there are too many labels: give at most %d", MAX_LABELS);
}
