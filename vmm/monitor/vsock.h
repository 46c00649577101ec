/* A virtio-vsock device (virtio 1.2, 5.10) with exactly one connection, from the guest to
 * MONITOR_VSOCK_PORT. Its bytes pass straight between guest memory and a stream to the
 * supervisor; the device buffers none. It never blocks, and each call does bounded work. */
#pragma once

#include "monitor/virtio.h"

/* Holds no pointer, so that a snapshot can keep it as it is. Every field may have any value. */
struct vsock_state {
    struct virtio virtio;
    uint32_t connected, guest_port;
    uint32_t owed;       /* the operation of a packet that is owed to the guest, or 0 */
    uint32_t passed;     /* how much of the guest's current packet the stream has taken */
    uint32_t unreported; /* descriptors of sent packets since the last interrupt */
    /* Flow control, in bytes, modulo 2^32. */
    uint32_t received, received_credited;
    uint32_t sent, sent_taken, guest_buffer;
};

struct vsock {
    struct vsock_state state;
    const struct memory *memory;
    int stream;     /* does not block */
    bool interrupt; /* the caller must interrupt the guest, and clear this */
    short wanted;   /* the poll events of the stream for which to call vsock_pump() */
};

/* Moves what can be moved, both ways. Reads the stream only if it is `readable`. */
bool vsock_pump(struct vsock *vsock, bool readable, struct error *error);
