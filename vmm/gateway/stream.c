#include "gateway/stream.h"

#include <limits.h>
#include <openssl/err.h>
#include <sys/socket.h>

#include "base/loop.h"

#define TLS_RECORD (16 * KIB)

/* Owners stop far short of this, but TLS answers some records unasked. */
#define MAX_QUEUED (16 * STREAM_CHUNK)

static void note_failure(struct stream *stream, int failure)
{
    if (!stream->failure)
        stream->failure = failure;
}

static void cut(struct stream *stream, int failure)
{
    stream->ended = stream->cut = true;
    note_failure(stream, failure);
}

static void deafen(struct stream *stream)
{
    stream->deaf = true;
    buffer_free(&stream->out);
}

/* OpenSSL works on memory alone, so that all waiting and counting is done in one place. */
static void collect_records(struct stream *stream)
{
    BIO *records = SSL_get_wbio(stream->tls);
    char *data;
    long size = BIO_get_mem_data(records, &data);
    if (size <= 0)
        return;
    if (!stream->deaf)
        buffer_append(&stream->out, data, (size_t)size);
    (void)BIO_reset(records);
}

/* Also drives the handshake. */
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
        stream->ended = true;
    else if (reason != SSL_ERROR_WANT_READ || stream->out.size > MAX_QUEUED)
        cut(stream, EPROTO);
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
    if (stream->deaf || stream->finishing || size == 0)
        return;
    if (!stream->tls) {
        buffer_append(&stream->out, data, size);
    } else if (SSL_write(stream->tls, data, (int)size) == (int)size) {
        collect_records(stream);
    } else {
        note_failure(stream, EPROTO);
        deafen(stream);
    }
}

void stream_take(struct stream *stream, struct buffer *data)
{
    if (!stream->tls && !stream->deaf && !stream->finishing) {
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
            deafen(stream);
        return;
    }
    stream->sent += (size_t)size;
    buffer_consume(&stream->out, (size_t)size);
    if (stream->finishing && stream->out.size == 0) {
        shutdown(stream->fd, SHUT_WR);
        deafen(stream);
    }
}

void stream_finish(struct stream *stream, bool whole)
{
    if (stream->finishing || stream->deaf)
        return;
    if (stream->tls && whole && !stream->cut) {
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
            cut(stream, errno);
        return;
    }
    stream->received += (size_t)size;
    if (size == 0) {
        stream->ended = true;
        stream->cut = stream->tls != NULL;
    } else if (stream->tls) {
        decrypt(stream, records, (size_t)size);
    } else {
        stream->in.size += (size_t)size;
    }
}

static struct pollfd interest(const struct stream *stream)
{
    if (!stream)
        return (struct pollfd){.fd = -1};
    int events = (stream->wanted && !stream->ended ? POLLIN : 0) | (stream->out.size ? POLLOUT : 0);
    /* Only a hang-up tells a peer that has gone from one that has half-closed and waits. */
    return (struct pollfd){events || !stream->deaf ? stream->fd : -1, (short)events, 0};
}

static void serve(struct stream *stream, const struct pollfd *ready)
{
    bool gone = ready->revents & (POLLHUP | POLLERR | POLLNVAL);
    if ((ready->events & POLLIN) && (gone || (ready->revents & POLLIN)))
        receive_some(stream);
    if (gone)
        deafen(stream);
    else if (ready->revents & POLLOUT)
        send_some(stream);
}

bool stream_wait(struct stream *first, struct stream *second, int64_t deadline)
{
    struct pollfd polls[] = {interest(first), interest(second)};
    int64_t left = deadline == NEVER ? INT_MAX : deadline - now_ms();
    if (left <= 0 || (polls[0].fd < 0 && polls[1].fd < 0))
        return false;
    if (poll(polls, COUNT(polls), (int)MIN(left, INT_MAX)) < 0)
        return errno == EINTR;
    serve(first, &polls[0]);
    if (second)
        serve(second, &polls[1]);
    return true;
}

void stream_close(struct stream *stream)
{
    SSL_free(stream->tls);
    stream->tls = NULL;
    buffer_free(&stream->in);
    deafen(stream);
    stream->ended = true;
    close_fd(&stream->fd);
}
