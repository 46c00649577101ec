/* Reads HTTP/1 messages with llhttp, and writes them anew.
 *
 * A message is never passed on as it came. It is written from what was understood of it, so
 * the next parser cannot find another header or another end in it than this one did. */
#pragma once

#include <llhttp.h>

#include "base/buffer.h"

#define HTTP_MAX_HEAD (64 * KIB)
#define HTTP_MAX_HEADERS 256

struct header {
    struct buffer name,
        value; /* terminated, without counting that; a header with no name is dropped */
};

enum http_step {
    HTTP_STEP_MORE, /* the input is used up */
    HTTP_STEP_HEAD,
    HTTP_STEP_END,
    HTTP_STEP_MALFORMED,
};

/* It must not move after http_open(). */
struct http {
    llhttp_t parser;
    bool bodiless;      /* set by the owner of a reply: it answers HEAD or CONNECT */
    struct buffer line; /* a request's target or a reply's reason, terminated likewise */
    struct header headers[HTTP_MAX_HEADERS];
    size_t header_count, head_size;
    bool has_head, has_ended;
    bool chunked, has_body, keep_alive; /* known with the head */
    struct buffer body;                 /* without its framing; the owner consumes it */
};

void http_open(struct http *http, llhttp_type_t type);
void http_close(struct http *http);

/* Forgets a message, to read the next. */
void http_reset(struct http *http);

/* Consumes `input` up to the next step. Any step may have added to the body. */
enum http_step http_read(struct http *http, struct buffer *input);

/* Whether the end of the input is the proper end of the message that is being read. */
bool http_ends_with_input(const struct http *http);

/* Whether a header is called `name`. Some servers take an underscore for a hyphen. */
bool header_is(const struct header *header, const char *name);

/* Returns how many headers are called `name`, and the value of the last. */
size_t http_find(const struct http *http, const char *name, const char **value);
void http_drop(struct http *http, const char *name);

/* Keeps a text terminated as it grows. */
void http_append(struct buffer *text, const char *data, size_t size);

/* `extra` is more header lines, or empty. */
void http_write_head(const struct http *http, const char *extra, struct buffer *out);

/* Moves a piece of the body to `out`, framed as the head announced. Trailers are dropped. */
void http_write_body(const struct http *http, struct buffer *piece, struct buffer *out);
void http_write_end(const struct http *http, struct buffer *out);
