#include "e2b/multipart.h"

#include <stdio.h>
#include <string.h>

#include "base/fiber.h"
#include "base/text.h"

#define MAX_BOUNDARY 70
#define MAX_HEADERS (16 * KIB)
#define FILE_NAME "; filename=\""

/* A line end, two dashes and the boundary. */
static bool find_delimiter(const char *content_type, char delimiter[MAX_BOUNDARY + 5])
{
    const char *boundary = strcasestr(content_type, "boundary=");
    if (!boundary)
        return false;
    boundary += strlen("boundary=");
    bool quoted = *boundary == '"';
    size_t size = strcspn(boundary + quoted, quoted ? "\"" : "; \t");
    snprintf(delimiter, MAX_BOUNDARY + 5, "\r\n--%.*s", (int)MIN(size, MAX_BOUNDARY),
             boundary + quoted);
    return size > 0 && size <= MAX_BOUNDARY;
}

/* Browsers and Node write three characters as %XX, and httpx also doubles a backslash. */
static json_t *read_name(const char *text)
{
    static const char *const escapes[] = {"%22\"", "%0D\r", "%0A\n", "\\\\\\"};
    autobuffer struct buffer name = {0};
    while (*text && *text != '"') {
        const char *plain = text;
        size_t taken = 1;
        for (size_t i = 0; i < COUNT(escapes); i++) {
            size_t size = strlen(escapes[i]) - 1;
            if (strncmp(text, escapes[i], size) == 0) {
                plain = escapes[i] + size;
                taken = size;
            }
        }
        buffer_append(&name, plain, 1);
        text += taken;
    }
    return *text ? json_stringn(buffer_data(&name), name.size) : NULL;
}

/* `part` begins with the line end that follows its delimiter. */
static bool add_part(json_t *files, const char *body, const char *part, size_t size)
{
    const char *blank = memmem(part, MIN(size, MAX_HEADERS), "\r\n\r\n", 4);
    if (!blank)
        return false;
    autofree char *headers = text_copy(part, (size_t)(blank - part));
    const char *name = strcasestr(headers, FILE_NAME), *data = blank + 4;
    return !name ||
           json_array_append_new(files, json_pack("{s:o, s:I, s:I}", "path",
                                                  read_name(name + strlen(FILE_NAME)), "offset",
                                                  (json_int_t)(data - body), "size",
                                                  (json_int_t)(part + size - data))) == 0;
}

json_t *multipart_split(const char *content_type, const char *body, size_t size,
                        struct error *error)
{
    json_auto_t *files = must(json_array());
    char delimiter[MAX_BOUNDARY + 5] = "\r\n--";
    bool valid = find_delimiter(content_type, delimiter);
    size_t length = strlen(delimiter);
    const char *end = body + size,
               *part = valid ? memmem(body, size, delimiter + 2, length - 2) : NULL;
    for (part = part ? part + length - 2 : NULL;
         part && json_array_size(files) <= MULTIPART_MAX_FILES;) {
        if (end - part >= 2 && memcmp(part, "--", 2) == 0)
            return json_incref(files);
        const char *next = memmem(part, (size_t)(end - part), delimiter, length);
        part = next && add_part(files, body, part, (size_t)(next - part)) ? next + length : NULL;
        fiber_yield();
    }
    error_set(
        error, ERROR_INPUT, 0,
        "the body must be multipart/form-data, whole, with names in UTF-8 and at most %d files",
        MULTIPART_MAX_FILES);
    return NULL;
}
