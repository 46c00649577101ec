/* One side of a connection: a socket with a queue each way, and perhaps TLS between them.
 *
 * Nothing here blocks but stream_wait(). The owner bounds the queues, by reading only when
 * there is room for the result. The two directions fail apart, because a peer that has
 * stopped listening may still have said why. */
#pragma once

#include <openssl/ssl.h>
#include <stdatomic.h>

#include "base/buffer.h"

#define STREAM_CHUNK (256 * KIB) /* the most that one read brings, and the mark of a full queue */

struct stream {
    int fd;
    SSL *tls;
    struct buffer in;                /* received, and decrypted */
    struct buffer out;               /* encrypted, and still to be sent */
    bool wanted;                     /* set by the owner: stream_wait() should read */
    bool ended;                      /* nothing more will be added to `in` */
    bool cut;                        /* it ended with an error, or without TLS's farewell */
    bool finishing;                  /* nothing more will be added to `out` */
    bool deaf;                       /* nothing more can be sent, and what is written is dropped */
    int failure;                     /* the first errno, if any */
    _Atomic uint64_t received, sent; /* on the wire; other threads may read these */
};

/* Puts the stream under `tls`, which it then owns. What is in `in` is taken for its records. */
void stream_start_tls(struct stream *stream, SSL *tls);

void stream_write(struct stream *stream, const void *data, size_t size);

/* Writes all of `data`, and leaves it empty. */
void stream_take(struct stream *stream, struct buffer *data);

/* Half-closes once all is sent. Unless `whole`, a TLS peer can tell that something is missing. */
void stream_finish(struct stream *stream, bool whole);

static inline bool stream_has_room(const struct stream *stream)
{
    return stream->out.size < STREAM_CHUNK;
}

/* Waits until either stream has sent or received something, or has ended. `second` may be
 * NULL. False if `deadline` has passed, or if nothing could ever happen. */
bool stream_wait(struct stream *first, struct stream *second, int64_t deadline);

void stream_close(struct stream *stream);
