#include "gateway/http/http.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#define TOKEN_CHARACTERS                                                                           \
    "!#$%&'*+-.^_`|~0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"

enum {
    PROCEED = 0,
    STOP = -1
};

void http_append(struct buffer *text, const char *data, size_t size)
{
    buffer_append(text, data, size);
    *buffer_reserve(text, 1) = 0;
}

static int collect(struct http *http, struct buffer *text, const char *data, size_t size)
{
    http->head_size += size;
    if (http->head_size > HTTP_MAX_HEAD)
        return STOP;
    for (size_t i = 0; i < size; i++) {
        if ((uint8_t)data[i] < ' ' && data[i] != '\t')
            return STOP;
    }
    http_append(text, data, size);
    return PROCEED;
}

static int on_line(llhttp_t *parser, const char *data, size_t size)
{
    struct http *http = parser->data;
    return collect(http, &http->line, data, size);
}

static int on_name(llhttp_t *parser, const char *data, size_t size)
{
    struct http *http = parser->data;
    if (http->has_head)
        return PROCEED;
    if (http->header_count == HTTP_MAX_HEADERS)
        return STOP;
    return collect(http, &http->headers[http->header_count].name, data, size);
}

static int on_name_end(llhttp_t *parser)
{
    struct http *http = parser->data;
    if (http->has_head)
        return PROCEED;
    if (http->header_count == HTTP_MAX_HEADERS)
        return STOP;
    const struct buffer *name = &http->headers[http->header_count++].name;
    bool is_token = name->size > 0 && strspn(buffer_data(name), TOKEN_CHARACTERS) == name->size;
    return is_token ? PROCEED : STOP;
}

static int on_value(llhttp_t *parser, const char *data, size_t size)
{
    struct http *http = parser->data;
    if (http->has_head)
        return PROCEED;
    if (http->header_count == 0)
        return STOP;
    return collect(http, &http->headers[http->header_count - 1].value, data, size);
}

static void trim(struct buffer *value)
{
    while (value->size > 0 && isblank((uint8_t)buffer_data(value)[value->size - 1]))
        buffer_data(value)[--value->size] = 0;
}

/* Checks that the headers, as they will be written, can only give the body the length that this
 * parser gives it. */
static bool has_unambiguous_length(const struct http *http)
{
    const llhttp_t *parser = &http->parser;
    const char *coding = "", *length = "";
    size_t codings = http_find(http, "transfer-encoding", &coding);
    size_t lengths = http_find(http, "content-length", &length);
    if (codings != http->chunked || lengths != !!(parser->flags & F_CONTENT_LENGTH))
        return false;
    if (codings)
        return !lengths && !strcasecmp(coding, "chunked") && parser->http_minor == 1;
    return !lengths || (*length && !length[strspn(length, "0123456789")] &&
                        strtoull(length, NULL, 10) == parser->content_length);
}

static int on_head_end(llhttp_t *parser)
{
    struct http *http = parser->data;
    for (size_t i = 0; i < http->header_count; i++)
        trim(&http->headers[i].value);
    http->has_head = true;
    http->chunked = parser->flags & F_CHUNKED;
    if (parser->http_major != 1 || !has_unambiguous_length(http))
        return STOP;

    /* RFC 9112, section 6.3: these have no body, whatever their headers say. */
    unsigned status = parser->status_code;
    if (http->bodiless || status / 100 == 1 || status == 204 || status == 304) {
        parser->flags |= F_SKIPBODY;
        http->chunked = false;
    } else {
        http->has_body =
            http->chunked || parser->content_length > 0 || llhttp_message_needs_eof(parser);
    }
    http->keep_alive = llhttp_should_keep_alive(parser);
    return HPE_PAUSED;
}

static int on_body(llhttp_t *parser, const char *data, size_t size)
{
    struct http *http = parser->data;
    buffer_append(&http->body, data, size);
    return PROCEED;
}

static int on_end(llhttp_t *parser)
{
    struct http *http = parser->data;
    http->has_ended = true;
    return HPE_PAUSED;
}

static const llhttp_settings_t callbacks = {
    .on_url = on_line,
    .on_status = on_line,
    .on_header_field = on_name,
    .on_header_field_complete = on_name_end,
    .on_header_value = on_value,
    .on_headers_complete = on_head_end,
    .on_body = on_body,
    .on_message_complete = on_end,
};

void http_open(struct http *http, llhttp_type_t type)
{
    *http = (struct http){0};
    llhttp_init(&http->parser, type, &callbacks);
    http->parser.data = http;
}

void http_close(struct http *http)
{
    for (size_t i = 0; i < HTTP_MAX_HEADERS; i++) {
        buffer_free(&http->headers[i].name);
        buffer_free(&http->headers[i].value);
    }
    buffer_free(&http->line);
    buffer_free(&http->body);
}

void http_reset(struct http *http)
{
    llhttp_type_t type = http->parser.type;
    http_close(http);
    http_open(http, type);
}

enum http_step http_read(struct http *http, struct buffer *input)
{
    if (http->has_head && !http->has_body) {
        http->has_ended = true;
        return HTTP_STEP_END;
    }
    if (input->size == 0)
        return HTTP_STEP_MORE;
    /* A body that ends with the connection has no framing, so it bypasses the parser. */
    if (http_ends_with_input(http)) {
        buffer_move(input, &http->body);
        return HTTP_STEP_MORE;
    }
    /* So does the middle of a body of known length, of which the parser keeps only a count. */
    if (http->has_head && !http->chunked && input->size < http->parser.content_length) {
        http->parser.content_length -= input->size;
        buffer_move(input, &http->body);
        return HTTP_STEP_MORE;
    }
    const char *data = buffer_data(input);
    llhttp_errno_t result = llhttp_execute(&http->parser, data, input->size);
    if (result == HPE_OK) {
        buffer_consume(input, input->size);
        return HTTP_STEP_MORE;
    }
    if (result != HPE_PAUSED)
        return HTTP_STEP_MALFORMED;
    buffer_consume(input, (size_t)(llhttp_get_error_pos(&http->parser) - data));
    llhttp_resume(&http->parser);
    return http->has_ended ? HTTP_STEP_END : HTTP_STEP_HEAD;
}

bool http_ends_with_input(const struct http *http)
{
    return http->has_head && !http->has_ended && llhttp_message_needs_eof(&http->parser);
}

bool header_is(const struct header *header, const char *name)
{
    const char *own = buffer_data(&header->name);
    while (*name && (*own == '_' ? '-' : tolower((uint8_t)*own)) == *name)
        own++, name++;
    return !*own && !*name;
}

size_t http_find(const struct http *http, const char *name, const char **value)
{
    size_t count = 0;
    for (size_t i = 0; i < http->header_count; i++) {
        if (header_is(&http->headers[i], name)) {
            *value = buffer_data(&http->headers[i].value);
            count++;
        }
    }
    return count;
}

void http_drop(struct http *http, const char *name)
{
    for (size_t i = 0; i < http->header_count; i++) {
        if (header_is(&http->headers[i], name)) {
            buffer_free(&http->headers[i].name);
            buffer_free(&http->headers[i].value);
        }
    }
}

static void put(struct buffer *out, const char *text)
{
    buffer_append(out, text, strlen(text));
}

void http_write_head(const struct http *http, const char *extra, struct buffer *out)
{
    const llhttp_t *parser = &http->parser;
    const char *version = parser->http_minor ? "HTTP/1.1" : "HTTP/1.0";
    char start[32];
    if (parser->type == HTTP_REQUEST)
        snprintf(start, sizeof start, "%s ", llhttp_method_name(parser->method));
    else
        snprintf(start, sizeof start, "%s %03u ", version, parser->status_code);
    put(out, start);
    put(out, buffer_data(&http->line));
    if (parser->type == HTTP_REQUEST) {
        put(out, " ");
        put(out, version);
    }
    put(out, "\r\n");
    for (size_t i = 0; i < http->header_count; i++) {
        const struct header *header = &http->headers[i];
        if (header->name.size == 0)
            continue;
        put(out, buffer_data(&header->name));
        put(out, ": ");
        put(out, buffer_data(&header->value));
        put(out, "\r\n");
    }
    put(out, extra);
    put(out, "\r\n");
}

void http_write_body(const struct http *http, struct buffer *piece, struct buffer *out)
{
    if (!http->chunked) {
        buffer_move(piece, out);
    } else if (piece->size > 0) {
        char size[24];
        snprintf(size, sizeof size, "%zx\r\n", piece->size);
        put(out, size);
        buffer_move(piece, out);
        put(out, "\r\n");
    }
}

void http_write_end(const struct http *http, struct buffer *out)
{
    put(out, http->chunked ? "0\r\n\r\n" : "");
}
