#include "e2b/http/multipart.h"

#include <stdio.h>
#include <string.h>

#include "base/text.h"

#define MAX_HEADERS (16 * KIB)
#define FILE_NAME "; filename=\""
#define FILE_FIELD "; name=\"file\""

bool multipart_begin(struct multipart *form, const char *content_type)
{
    *form = (struct multipart){0};
    const char *boundary = strcasestr(content_type, "boundary=");
    if (!boundary)
        return false;
    boundary += strlen("boundary=");
    bool quoted = *boundary == '"';
    size_t size = strcspn(boundary + quoted, quoted ? "\"" : "; \t");
    snprintf(form->delimiter, sizeof form->delimiter, "\r\n--%.*s",
             (int)MIN(size, MULTIPART_MAX_BOUNDARY), boundary + quoted);
    /* The first delimiter needs no line end before it. */
    buffer_append(&form->in, "\r\n", 2);
    return size > 0 && size <= MULTIPART_MAX_BOUNDARY;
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

/* Reads as far as the end of the next delimiter, and returns whether there was one. Without one,
 * it leaves what may be the start of one. */
static bool read_content(struct multipart *form, struct buffer *data)
{
    struct buffer *in = &form->in;
    size_t length = strlen(form->delimiter);
    const char *start = buffer_data(in), *end = memmem(start, in->size, form->delimiter, length);
    size_t size = end ? (size_t)(end - start) : in->size - MIN(in->size, length - 1);
    buffer_append(data, start, form->in_file ? size : 0);
    buffer_consume(in, end ? size + length : size);
    return end;
}

/* The headers begin with the line end that follows their delimiter. */
static bool read_headers(struct multipart *form, size_t size)
{
    autofree char *headers = text_copy(buffer_data(&form->in), size);
    const char *name = strcasestr(headers, FILE_NAME);
    buffer_consume(&form->in, size + strlen("\r\n\r\n"));
    form->in_file = name || strcasestr(headers, FILE_FIELD);
    json_decref(form->name);
    form->name = name ? read_name(name + strlen(FILE_NAME)) : json_string("");
    return form->name;
}

enum multipart_step multipart_read(struct multipart *form, struct buffer *data)
{
    struct buffer *in = &form->in;
    while (!form->is_complete) {
        if (!form->at_headers && !(form->at_headers = read_content(form, data)))
            return MULTIPART_WAITS;
        if (form->in_file) {
            form->in_file = false;
            return MULTIPART_FILE_ENDS;
        }
        const char *start = buffer_data(in);
        form->is_complete = in->size >= 2 && memcmp(start, "--", 2) == 0;
        if (form->is_complete)
            break;
        const char *blank = memmem(start, MIN(in->size, MAX_HEADERS), "\r\n\r\n", 4);
        if (!blank)
            return in->size < MAX_HEADERS ? MULTIPART_WAITS : MULTIPART_INVALID;
        if (!read_headers(form, (size_t)(blank - start)))
            return MULTIPART_INVALID;
        form->at_headers = false;
        if (form->in_file)
            return MULTIPART_FILE_BEGINS;
    }
    buffer_free(in);
    return MULTIPART_WAITS;
}

void multipart_free(struct multipart *form)
{
    buffer_free(&form->in);
    json_decref(form->name);
    *form = (struct multipart){0};
}
