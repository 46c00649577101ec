/* One end of the stream between worker and agent: frames in and out, and the channels
 * that they carry. It never blocks, and what it holds for the peer is bounded, so a
 * stalled channel stalls no other. The peer is not trusted. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "base/loop.h"
#include "proto/frame.h"

/* The credit with which every channel starts, and the most that it can have. A few busy
 * channels get the latter, which takes fewer VM exits; all of them would take too much memory. */
#define LINK_WINDOW (256 * KIB)
#define LINK_WIDE_WINDOW MIB
/* Channels send nothing while this much is queued. */
#define LINK_OUT_PAUSE (384 * KIB)

/* A channel's local end, where that is not a descriptor. Neither function may wait. */
struct endpoint {
    /* Of a sender: puts up to `size` bytes in `data`. 0 is the end. */
    size_t (*read)(void *owner, char *data, size_t size);
    /* Of a receiver: takes all the bytes. False if it wants no more. */
    bool (*write)(void *owner, const char *data, size_t size);
    /* The channel has ended; the owner is not called again. */
    void (*closed)(void *owner);
};

struct channel;

struct link {
    struct watch watch;
    struct buffer in, out;
    struct channel *channels;
    size_t channel_count, wide_count;
    /* Gets each frame that is not about a channel. Returning false fails the link. */
    bool (*handle)(void *owner, const struct frame *frame, const char *payload,
                   struct error *error);
    void *owner;
    /* A link that has failed stays failed. `error` says why, with ERROR_GUEST if a rule was broken.
     * An endpoint may set both. */
    bool failed;
    bool hung_up;
    bool is_paused;  /* its channels send nothing */
    size_t sendable; /* of `out`; SIZE_MAX unless it is muted */
    struct error error;
};

/* The link owns `fd`, a non-blocking stream. */
void link_open(struct link *link, struct loop *loop, int fd,
               bool (*handle)(void *, const struct frame *, const char *, struct error *),
               void *owner);
void link_close(struct link *link);

/* For a link that has failed: closes each channel as soon as what it received is delivered. */
void link_wind_down(struct link *link);

/* Queues a frame. */
void link_send(struct link *link, enum frame_type type, uint32_t operation, const void *payload,
               size_t size);

/* Sends what is queued, and decides what to wait for. Call it before each loop_once(). */
void link_flush(struct link *link);

/* Open a channel that `sends` or receives. The first owns `fd`, which must not block. */
void link_attach_fd(struct link *link, uint32_t operation, unsigned stream, bool sends, int fd);
void link_attach(struct link *link, uint32_t operation, unsigned stream,
                 const struct endpoint *endpoint, void *owner);

bool link_has_channel(const struct link *link, uint32_t operation, unsigned stream);

/* Opens both channels of a connection, of which this end sends on `sending`. It owns the socket
 * `fd`, and passes on a half-close. With -1, the connection ends at once. */
void link_attach_socket(struct link *link, uint32_t operation, unsigned sending, int fd);

/* Forgets a channel without telling the peer, which must do the same. Returns its
 * descriptor, or -1. */
int link_detach(struct link *link, uint32_t operation, unsigned stream);

/* Queues what a sending channel's descriptor holds now, and its end if that has come, so that they
 * go out with the frames before them. The descriptor must not block. */
void link_read_ahead(struct link *link, uint32_t operation, unsigned stream);

/* Has `sent` called after each piece that a sending channel has queued. */
void link_follow(struct link *link, uint32_t operation, unsigned stream,
                 void (*sent)(void *owner, uint32_t operation), void *owner);

/* How many bytes were ever written to the pipe of a sending channel; UINT64_MAX once it has
 * ended, or is being drained. */
uint64_t link_position(const struct link *link, uint32_t operation, unsigned stream);

/* Has a sending channel end as soon as its descriptor has nothing more to read. */
void link_drain(struct link *link, uint32_t operation, unsigned stream);

/* Tells the peer that a receiving channel wants no more, if it is still open. */
void link_reset(struct link *link, uint32_t operation, unsigned stream);

/* Pauses the link, and holds back each frame that is queued from now on. */
void link_mute(struct link *link);

/* Ends a pause, and resets the channels that link_orphan() has marked. */
void link_continue(struct link *link);

/* Whether the local ends have taken all that was received. Connections do not count. */
bool link_has_delivered(const struct link *link);

/* For a link whose peer was replaced by one that knows no channel. */
void link_orphan(struct link *link);

/* Starts the flow control of an orphan afresh, as the peer does. False if there is no such channel.
 */
bool link_adopt(struct link *link, uint32_t operation, unsigned stream);
