#include "base/json.h"

#include <string.h>

#include "base/io.h"
#include "base/text.h"

void json_put(json_t *object, const char *key, json_t *value)
{
    if (json_object_set_new(object, key, must(value)) < 0)
        abort();
}

void json_push(json_t *array, json_t *value)
{
    if (json_array_append_new(array, must(value)) < 0)
        abort();
}

json_t *json_bytes(const char *data, size_t size)
{
    autobuffer struct buffer text = {0};
    text_repair(&text, data, size);
    return must(json_stringn_nocheck(buffer_data(&text), text.size));
}

json_t *json_text(const char *text)
{
    return json_bytes(text, strlen(text));
}

bool json_write_line(int fd, json_t *value)
{
    autofree char *text = must(json_dumps(value, JSON_ENCODE_ANY));
    json_decref(value);
    size_t size = strlen(text);
    text[size] = '\n';
    return io_write_all(fd, text, size + 1);
}
