/* Building JSON with jansson, where running out of memory ends the process as in must(). */
#pragma once

#include <jansson.h>

#include "base/buffer.h"

/* Seeds Jansson's hash function, for which its first object would otherwise open /dev/urandom. */
void json_seed(void);

/* These take `value` over. */
void json_put(json_t *object, const char *key, json_t *value);
void json_push(json_t *array, json_t *value);

/* A string, with U+FFFD for what is not UTF-8. */
json_t *json_bytes(const char *data, size_t size);
json_t *json_text(const char *text);

/* JSON's integers are signed, so a larger count becomes the largest of them. */
static inline json_int_t json_count(uint64_t count)
{
    return (json_int_t)MIN(count, INT64_MAX);
}

/* Writes the value as one line, and frees it. False with errno. */
bool json_write_line(int fd, json_t *value);

/* A field of an object, or of NULL. What is absent or of another type is "", or 0. */
const char *field_text(const json_t *object, const char *key);
uint64_t field_count(const json_t *object, const char *key);
bool field_is(const json_t *object, const char *key, const char *text);

/* Parsed, JSON takes up to a hundred times its size, so a client's text may hold only so many. */
#define JSON_MAX_VALUES 100000

/* On a fiber (base/fiber.h), the next three may pause it if the text has more than 16 KiB. `flags`
 * are jansson's. */
bool json_has_few_values(const char *text, size_t size, size_t most);
json_t *json_parse(const char *text, size_t size, size_t flags, json_error_t *problem);
void json_append(struct buffer *out, const json_t *value, size_t flags); /* in compact form */

/* json_decref(), which may pause a fiber if it frees more than a few hundred values. */
void json_release(json_t *value);

json_t *json_base64(const char *data, size_t size);
