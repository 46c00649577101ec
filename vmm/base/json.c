#include "base/json.h"

#include <string.h>
#include <sys/random.h>

#include "base/base64.h"
#include "base/fiber.h"
#include "base/file/io.h"
#include "base/text.h"

#define YIELD_INTERVAL (16 * KIB)
#define VALUE_COST 32 /* freeing a value takes about as long as parsing so many bytes */

void json_seed(void)
{
    size_t seed = 0; /* with which Jansson finds one itself */
    json_object_seed(getrandom(&seed, sizeof seed, GRND_NONBLOCK) < 0 ? 0 : seed);
}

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

/* Adds `size` to a count of bytes, and yields each time that the count passes an interval. */
static void pace(size_t *done, size_t size)
{
    if (*done % YIELD_INTERVAL + size >= YIELD_INTERVAL)
        fiber_yield();
    *done += size;
}

bool json_has_few_values(const char *text, size_t size, size_t most)
{
    size_t count = 0, done = 0;
    bool quoted = false;
    for (size_t i = 0; size > most && i < size && count <= most; i++) {
        quoted ^= text[i] == '"';
        count += !quoted && (text[i] == ',' || text[i] == '[' || text[i] == '{');
        i += text[i] == '\\';
        pace(&done, 1);
    }
    return count <= most;
}

struct source {
    const char *text;
    size_t size, done;
};

static size_t read_source(void *data, size_t capacity, void *argument)
{
    struct source *source = argument;
    size_t size = MIN(capacity, source->size - source->done);
    memcpy(data, source->text + source->done, size);
    pace(&source->done, size);
    return size;
}

json_t *json_parse(const char *text, size_t size, size_t flags, json_error_t *problem)
{
    return json_load_callback(read_source, &(struct source){text, size}, flags, problem);
}

struct sink {
    struct buffer *out;
    size_t done;
};

static int write_sink(const char *data, size_t size, void *argument)
{
    struct sink *sink = argument;
    buffer_append_paced(sink->out, data, size);
    pace(&sink->done, size);
    return 0;
}

void json_append(struct buffer *out, const json_t *value, size_t flags)
{
    struct sink sink = {out};
    if (json_dump_callback(value, write_sink, &sink, JSON_COMPACT | JSON_ENCODE_ANY | flags) < 0)
        abort();
}

static void release(json_t *value, size_t *done)
{
    bool is_last_reference = value && value->refcount == 1;
    for (size_t i = is_last_reference ? json_array_size(value) : 0; i-- > 0;) {
        json_t *item = json_incref(json_array_get(value, i));
        json_array_remove(value, i);
        release(item, done);
    }
    for (void *first; is_last_reference && (first = json_object_iter(value));) {
        json_t *item = json_incref(json_object_iter_value(first));
        json_object_deln(value, json_object_iter_key(first), json_object_iter_key_len(first));
        release(item, done);
    }
    json_decref(value);
    pace(done, VALUE_COST);
}

void json_release(json_t *value)
{
    release(value, &(size_t){0});
}

json_t *json_base64(const char *data, size_t size)
{
    autobuffer struct buffer text = {0};
    base64_encode(&text, data, size);
    return must(json_stringn_nocheck(buffer_data(&text), text.size));
}
