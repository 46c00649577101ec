/* One side of a connection: a socket with a queue for each direction, and optionally TLS.
 *
 * Only stream_wait() blocks. The owner bounds the queues, by asking to read only when it has room
 * for the result. The two directions close separately, because a peer that has stopped reading may
 * still have sent a reply that says why. */
#pragma once

#include <openssl/ssl.h>
#include <stdatomic.h>

#include "base/buffer.h"

#define STREAM_CHUNK (256 * KIB) /* the largest read, and the size at which a queue is full */

struct stream {
    int fd;
    SSL *tls;
    struct buffer in;  /* received, and decrypted */
    struct buffer out; /* encrypted, and still to be sent */
    bool wants_read;   /* set by the owner: stream_wait() should read */
    bool read_closed;  /* nothing more will be added to `in` */
    bool truncated;    /* the input ended with an error, or without TLS's close_notify */
    bool finishing;    /* nothing more will be added to `out` */
    bool write_closed; /* nothing more can be sent, and writes are discarded */
    int failure;       /* the first errno, if any */
    _Atomic uint64_t received, sent; /* bytes on the wire; other threads may read these */
};

/* Starts TLS on the stream, which takes over `tls`. Any bytes already in `in` are read as its first
 * records. */
void stream_start_tls(struct stream *stream, SSL *tls);

void stream_write(struct stream *stream, const void *data, size_t size);

/* Writes all of `data`, and leaves it empty. */
void stream_take(struct stream *stream, struct buffer *data);

/* Half-closes the socket once the queue has been sent. TLS's close_notify is sent only if the data
 * is `whole`, so that the peer can detect a truncation. */
void stream_finish(struct stream *stream, bool whole);

static inline bool stream_has_room(const struct stream *stream)
{
    return stream->out.size < STREAM_CHUNK;
}

/* Waits until either stream has sent or received something, or has ended. `second` may be NULL.
 * Returns false if `deadline` has passed, or if there is nothing to wait for. */
bool stream_wait(struct stream *first, struct stream *second, int64_t deadline);

void stream_close(struct stream *stream);
