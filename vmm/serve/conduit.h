/* Parcels, both ways, on a stream socket. A parcel is a JSON object and some bytes. The loop only
 * moves bytes; the owner takes parcels when it likes, so nothing is called back. */
#pragma once

#include "base/buffer.h"
#include "base/json.h"
#include "base/loop.h"

/* Whoever fills a conduit should pause while it holds more than this. */
#define CONDUIT_FULL (256 * KIB)

struct conduit {
    struct watch watch;
    struct buffer in, out;
    bool hung_up; /* all that the peer sent is in `in` */
    json_t *head; /* of the parcel that was last taken, */
    size_t taken; /* and its size */
};

/* Valid until the next call on its conduit, or the next round of the loop. */
struct parcel {
    json_t *head;
    const char *data;
    size_t size;
};

/* Owns `fd`, which must not block. It reads no further than CONDUIT_FULL beyond a whole parcel. */
void conduit_open(struct conduit *conduit, struct loop *loop, int fd);

/* Takes over `head`. What cannot be sent any more is dropped. */
void conduit_send(struct conduit *conduit, json_t *head, const void *data, size_t size);
void conduit_flush(struct conduit *conduit);

/* False while there is no whole parcel. */
bool conduit_next(struct conduit *conduit, struct parcel *parcel);

/* Gives up the parcel that was last taken. */
void conduit_forget(struct conduit *conduit);

/* Safe on a zeroed one. */
void conduit_close(struct conduit *conduit);

/* Appends a value as compact JSON. `flags` are jansson's. */
void json_append(struct buffer *out, const json_t *value, size_t flags);

json_t *json_base64(const char *data, size_t size);

/* A message of the keeper's control socket, with `fd` unless that is -1. Takes over `notice`.
 * False with errno. */
bool notice_send(int socket, json_t *notice, int fd);

/* NULL with errno. Sets *fd to the descriptor that came along, or to -1. */
json_t *notice_receive(int socket, int *fd);
