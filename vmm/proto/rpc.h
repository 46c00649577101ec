/* Parcels, both ways, on a stream socket. A parcel is a JSON object and some bytes. The loop only
 * moves bytes; the owner takes parcels when it likes, so nothing is called back. */
#pragma once

#include "base/buffer.h"
#include "base/json.h"
#include "base/loop.h"

/* Whoever fills a conduit should pause while it holds more than this. */
#define RPC_FULL (256 * KIB)

struct rpc_stream {
    struct watch watch;
    struct buffer in, out;
    bool hung_up; /* all that the peer sent is in `in` */
    json_t *head; /* of the parcel that was last taken, */
    size_t taken; /* and its size */
};

/* Valid until the next call on its conduit, or the next round of the loop. */
struct rpc_message {
    json_t *head;
    const char *data;
    size_t size;
};

/* Owns `fd`, which must not block. It reads no further than RPC_FULL beyond a whole parcel. */
void rpc_open(struct rpc_stream *conduit, struct loop *loop, int fd);

/* Takes over `head`. What cannot be sent any more is dropped. */
void rpc_send(struct rpc_stream *conduit, json_t *head, const void *data, size_t size);
void rpc_flush(struct rpc_stream *conduit);

/* False while there is no whole parcel. */
bool rpc_next(struct rpc_stream *conduit, struct rpc_message *parcel);

/* Gives up the parcel that was last taken. */
void rpc_forget(struct rpc_stream *conduit);

/* Safe on a zeroed one. */
void rpc_close(struct rpc_stream *conduit);

/* A message of the keeper's control socket, with `fd` unless that is -1. Takes over `notice`.
 * False with errno. */
bool control_send(int socket, json_t *notice, int fd);

/* NULL with errno. Sets *fd to the descriptor that came along, or to -1. */
json_t *control_receive(int socket, int *fd);
