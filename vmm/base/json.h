/* Building JSON with jansson, where running out of memory ends the process as in must(). */
#pragma once

#include <jansson.h>

#include "base/util.h"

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
