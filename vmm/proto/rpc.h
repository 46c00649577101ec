/* An rpc stream carries messages in both directions on a stream socket. A message is a JSON object,
 * its head, and some bytes. The loop only moves bytes, and the stream's owner takes messages when
 * it is ready for them. On a fiber, sending or taking a large message may pause (base/fiber.h). */
#pragma once

#include "base/buffer.h"
#include "base/json.h"
#include "base/loop.h"

/* A sender should pause while `out` holds more than this. */
#define RPC_FULL (256 * KIB)

/* What a front end takes from a broker in one message. Parsed, JSON takes up to a hundred times its
 * size, so the head's values are counted too. The longest listing has a little fewer. */
#define RPC_MAX_SIZE (256 * MIB)
#define RPC_MAX_VALUES 1200000

struct rpc_stream {
    struct watch watch;
    struct buffer in, out;
    /* Its owner may set this. A message beyond the limits then ends the stream, and is taken as the
     * message "refused" of proto/broker.h. */
    bool is_limited;
    bool hung_up; /* all that the peer sent is in `in` */
    json_t *head; /* of the message that was last taken */
    size_t taken; /* the size of that message */
};

/* Valid until the next call on its stream, or the next round of the loop. */
struct rpc_message {
    json_t *head;
    const char *data;
    size_t size;
};

/* Owns `fd`, which must not block. It reads no further than RPC_FULL beyond a whole message. */
void rpc_open(struct rpc_stream *stream, struct loop *loop, int fd);

/* Takes over `head`. What cannot be sent any more is dropped. */
void rpc_send(struct rpc_stream *stream, json_t *head, const void *data, size_t size);
void rpc_flush(struct rpc_stream *stream);

/* Appends a message to bytes that are bound for a stream. Takes over `head`. */
void rpc_encode(struct buffer *out, json_t *head, const void *data, size_t size);

/* False while there is no whole message. */
bool rpc_next(struct rpc_stream *stream, struct rpc_message *message);

/* Frees the message that was last taken. */
void rpc_forget(struct rpc_stream *stream);

/* Safe on a zeroed stream. */
void rpc_close(struct rpc_stream *stream);

/* Sends a message on a broker's control socket, with `fd` unless that is -1. Takes over `message`.
 * False with errno. */
bool control_send(int socket, json_t *message, int fd);

/* Receives such a message; NULL with errno. Sets *fd to the descriptor that came along, or to -1.
 */
json_t *control_receive(int socket, int *fd);
