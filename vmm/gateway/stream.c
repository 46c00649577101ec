#include "gateway/stream.h"

#include <limits.h>
#include <openssl/err.h>
#include <sys/socket.h>

#include "base/loop.h"

#define TLS_RECORD (16 * KIB)

/* Owners stop writing long before the queue is this large. But OpenSSL answers some records by
 * itself, so a peer that never reads could otherwise make the queue grow without bound. */
#define MAX_QUEUED (16 * STREAM_CHUNK)

static void note_failure(struct stream *stream, int failure)
{
    if (!stream->failure)
        stream->failure = failure;
}

static void fail_reading(struct stream *stream, int failure)
{
    stream->read_closed = stream->truncated = true;
    note_failure(stream, failure);
}

static void close_writing(struct stream *stream)
{
    stream->write_closed = true;
    buffer_free(&stream->out);
}

/* Moves the records that OpenSSL has written to the queue. OpenSSL uses only memory BIOs, so that
 * all waiting and counting of bytes is done in this file. */
static void collect_records(struct stream *stream)
{
    BIO *records = SSL_get_wbio(stream->tls);
    char *data;
    long size = BIO_get_mem_data(records, &data);
    if (size <= 0)
        return;
    if (!stream->write_closed)
        buffer_append(&stream->out, data, (size_t)size);
    (void)BIO_reset(records);
}

/* Feeds records to OpenSSL, and queues their plaintext. This also advances the handshake. */
static void decrypt(struct stream *stream, const char *records, size_t size)
{
    if (size > 0 && BIO_write(SSL_get_rbio(stream->tls), records, (int)size) != (int)size)
        abort();
    ERR_clear_error();
    int got;
    while ((got = SSL_read(stream->tls, buffer_reserve(&stream->in, TLS_RECORD), TLS_RECORD)) > 0)
        stream->in.size += (size_t)got;

    int reason = SSL_get_error(stream->tls, got);
    collect_records(stream);
    if (reason == SSL_ERROR_ZERO_RETURN)
        stream->read_closed = true;
    else if (reason != SSL_ERROR_WANT_READ || stream->out.size > MAX_QUEUED)
        fail_reading(stream, EPROTO);
}

void stream_start_tls(struct stream *stream, SSL *tls)
{
    autobuffer struct buffer records = stream->in;
    stream->in = (struct buffer){0};
    stream->tls = tls;
    SSL_set_bio(tls, must(BIO_new(BIO_s_mem())), must(BIO_new(BIO_s_mem())));
    decrypt(stream, buffer_data(&records), records.size);
}

void stream_write(struct stream *stream, const void *data, size_t size)
{
    if (stream->write_closed || stream->finishing || size == 0)
        return;
    if (!stream->tls) {
        buffer_append(&stream->out, data, size);
    } else if (SSL_write(stream->tls, data, (int)size) == (int)size) {
        collect_records(stream);
    } else {
        note_failure(stream, EPROTO);
        close_writing(stream);
    }
}

void stream_take(struct stream *stream, struct buffer *data)
{
    if (!stream->tls && !stream->write_closed && !stream->finishing) {
        buffer_move(data, &stream->out);
        return;
    }
    stream_write(stream, buffer_data(data), data->size);
    buffer_consume(data, data->size);
}

static void send_some(struct stream *stream)
{
    ssize_t size = 0;
    if (stream->out.size > 0)
        size = send(stream->fd, buffer_data(&stream->out), stream->out.size,
                    MSG_DONTWAIT | MSG_NOSIGNAL);
    if (size < 0) {
        if (errno != EAGAIN && errno != EINTR)
            close_writing(stream);
        return;
    }
    stream->sent += (size_t)size;
    buffer_consume(&stream->out, (size_t)size);
    if (stream->finishing && stream->out.size == 0) {
        shutdown(stream->fd, SHUT_WR);
        close_writing(stream);
    }
}

void stream_finish(struct stream *stream, bool whole)
{
    if (stream->finishing || stream->write_closed)
        return;
    if (stream->tls && whole && !stream->truncated) {
        SSL_shutdown(stream->tls);
        collect_records(stream);
    }
    stream->finishing = true;
    send_some(stream);
}

static void receive_some(struct stream *stream)
{
    char records[4 * TLS_RECORD];
    char *room = stream->tls ? records : buffer_reserve(&stream->in, STREAM_CHUNK);
    ssize_t size =
        recv(stream->fd, room, stream->tls ? sizeof records : STREAM_CHUNK, MSG_DONTWAIT);
    if (size < 0) {
        if (errno != EAGAIN && errno != EINTR)
            fail_reading(stream, errno);
        return;
    }
    stream->received += (size_t)size;
    if (size == 0) {
        stream->read_closed = true;
        stream->truncated = stream->tls != NULL;
    } else if (stream->tls) {
        decrypt(stream, records, (size_t)size);
    } else {
        stream->in.size += (size_t)size;
    }
}

static struct pollfd poll_entry(const struct stream *stream)
{
    if (!stream)
        return (struct pollfd){.fd = -1};
    int events = (stream->wants_read && !stream->read_closed ? POLLIN : 0) |
                 (stream->out.size ? POLLOUT : 0);
    /* The socket is polled even for no events, because only POLLHUP distinguishes a peer that has
     * gone from one that has half-closed. */
    return (struct pollfd){events || !stream->write_closed ? stream->fd : -1, (short)events, 0};
}

static void handle_ready(struct stream *stream, const struct pollfd *ready)
{
    bool gone = ready->revents & (POLLHUP | POLLERR | POLLNVAL);
    if ((ready->events & POLLIN) && (gone || (ready->revents & POLLIN)))
        receive_some(stream);
    if (gone)
        close_writing(stream);
    else if (ready->revents & POLLOUT)
        send_some(stream);
}

bool stream_wait(struct stream *first, struct stream *second, int64_t deadline)
{
    struct pollfd polls[] = {poll_entry(first), poll_entry(second)};
    int64_t left = deadline == NEVER ? INT_MAX : deadline - now_ms();
    if (left <= 0 || (polls[0].fd < 0 && polls[1].fd < 0))
        return false;
    if (poll(polls, COUNT(polls), (int)MIN(left, INT_MAX)) < 0)
        return errno == EINTR;
    handle_ready(first, &polls[0]);
    if (second)
        handle_ready(second, &polls[1]);
    return true;
}

void stream_close(struct stream *stream)
{
    SSL_free(stream->tls);
    stream->tls = NULL;
    buffer_free(&stream->in);
    close_writing(stream);
    stream->read_closed = true;
    close_fd(&stream->fd);
}
