/* Parses HTTP/1 messages with llhttp, and serialises them again.
 *
 * A message is never forwarded byte for byte. It is written from what was parsed, so that the next
 * parser cannot find other headers or another length in it, as in request smuggling. */
#pragma once

#include <llhttp.h>

#include "base/buffer.h"

#define HTTP_MAX_HEAD (64 * KIB)
#define HTTP_MAX_HEADERS 256

/* Both buffers are followed by a NUL. A header with an empty name has been dropped. */
struct header {
    struct buffer name, value;
};

enum http_step {
    HTTP_STEP_MORE, /* the input is used up */
    HTTP_STEP_HEAD,
    HTTP_STEP_END,
    HTTP_STEP_MALFORMED,
};

/* One message that is being parsed. It must not move after http_open(). */
struct http {
    llhttp_t parser;
    bool bodiless;      /* set by the owner if this is the reply to a HEAD or a CONNECT */
    struct buffer line; /* a request's target or a reply's reason phrase, followed by a NUL */
    struct header headers[HTTP_MAX_HEADERS];
    size_t header_count, head_size;
    bool has_head, has_ended;
    bool chunked, has_body, keep_alive; /* valid once `has_head` is set */
    struct buffer body;                 /* without its framing; the owner consumes it */
};

void http_open(struct http *http, llhttp_type_t type);
void http_close(struct http *http);

/* Discards the message, so that the next one can be read. */
void http_reset(struct http *http);

/* Consumes `input` up to the end of the head or of the message, or until it is used up. Any call
 * may add to http->body. */
enum http_step http_read(struct http *http, struct buffer *input);

/* Whether the message has no stated length, and so ends when the connection does. */
bool http_ends_with_input(const struct http *http);

/* Whether a header is called `name`, which is in lower case. An underscore counts as a hyphen, as
 * it does for some servers. */
bool header_is(const struct header *header, const char *name);

/* Returns how many headers are called `name`, and sets *value to the value of the last. */
size_t http_find(const struct http *http, const char *name, const char **value);
void http_drop(struct http *http, const char *name);

/* Appends to `text`, and leaves a NUL after it that its size does not count. */
void http_append(struct buffer *text, const char *data, size_t size);

/* Appends the head to `out`. `extra` holds further header lines, or is empty. */
void http_write_head(const struct http *http, const char *extra, struct buffer *out);

/* Moves a piece of the body to `out`, framed as the head announced. Trailers are dropped. */
void http_write_body(const struct http *http, struct buffer *piece, struct buffer *out);
void http_write_end(const struct http *http, struct buffer *out);
