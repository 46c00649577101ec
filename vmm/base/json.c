#include "base/json.h"

#include <string.h>

#include "base/base64.h"
#include "base/file/io.h"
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

const char *field_text(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

uint64_t field_count(const json_t *object, const char *key)
{
    json_int_t count = json_integer_value(json_object_get(object, key));
    return count > 0 ? (uint64_t)count : 0;
}

bool field_is(const json_t *object, const char *key, const char *text)
{
    return strcmp(field_text(object, key), text) == 0;
}

static int collect(const char *data, size_t size, void *out)
{
    buffer_append(out, data, size);
    return 0;
}

void json_append(struct buffer *out, const json_t *value, size_t flags)
{
    if (json_dump_callback(value, collect, out, JSON_COMPACT | JSON_ENCODE_ANY | flags) < 0)
        abort();
}

json_t *json_base64(const char *data, size_t size)
{
    autobuffer struct buffer text = {0};
    base64_encode(&text, data, size);
    return must(json_stringn_nocheck(buffer_data(&text), text.size));
}
