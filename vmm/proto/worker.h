/* How mvbox-worker is started, and the messages between it and the broker, each one packet
 * of a SOCK_SEQPACKET socket. The worker trusts the broker. The broker does not trust the
 * worker, which reads what the guest sends. */
#pragma once

#include <sys/uio.h>

#include "base/error.h"
#include "guest/kernel/abi.h"
#include "proto/decoys.h"
#include "proto/frame.h"
#include "proto/tree/autorun.h"

enum worker_fd {
    WORKER_FD_BROKER = 3,
    WORKER_FD_STREAM,  /* to the agent, through the monitor */
    WORKER_FD_OUT,     /* the folder for returned files; closed if there is none */
    WORKER_FD_GATEWAY, /* see proto/gateway.h */
    WORKER_FD_COUNT,
};

#define SHA256_SIZE 32
#define MESSAGE_MAX_DATA 4096

enum message_type {
    /* From the broker. */
    MESSAGE_START = 1, /* the first; `start` */
    MESSAGE_CONFIGURE, /* the rest become the frames of the same names */
    MESSAGE_EXECUTE,   /* with a descriptor for each stream up to STREAM_REQUEST */
    MESSAGE_KILL,
    MESSAGE_PARK,
    MESSAGE_PUT,      /* with a descriptor from which to read the tree */
    MESSAGE_RESERVE,  /* no frame; as data, a path that MESSAGE_COLLECT is to leave free */
    MESSAGE_OUT_PATH, /* no frame; as data, the real path of the folder for returned files */
    MESSAGE_COLLECT,
    MESSAGE_TRUST, /* with a descriptor from which to read the certificates */
    MESSAGE_REPLY, /* to a MESSAGE_CALL, with a descriptor from which to read it */
    MESSAGE_PLANT,

    /* From the worker. */
    MESSAGE_CONFINED, /* the first; `missing_layers` */
    MESSAGE_FAILED,   /* the sandbox cannot go on: `code`, and the message as data */
    MESSAGE_DONE,     /* the data is empty, or the guest's account of a failure */
    MESSAGE_EXITED,
    MESSAGE_PART,      /* `part`, and a piece of it as data */
    MESSAGE_PARTS_END, /* `parts_end` */
    MESSAGE_FILE,      /* `file`, and its path as data */
    MESSAGE_FOLDER,    /* the path of one that had to be made, as data */
    MESSAGE_REFUSED,   /* `refusal`, and the path as data */
    MESSAGE_UNWRITTEN, /* the same with an errno in `code`; no further file is written */
    MESSAGE_AUTORUN,   /* `autorun`, and the path as data; the file has another message too */
    MESSAGE_PROGRESS,  /* another MiB of files has come */
    MESSAGE_CALL,      /* `call`, and a piece of it as data; no other call comes in between */
    MESSAGE_WITNESS,   /* `witness`, and its path and detail as data */
    MESSAGE_LEAK,      /* `decoys`, a bit each; as data, a file's path, a NUL, and a URL */
    MESSAGE_LOOPBACK,  /* `port` */

    /* For sandboxes that last: each stands for the frame of its name. */
    MESSAGE_SIGNAL, /* `signal` */
    MESSAGE_DRAIN,
    MESSAGE_MARK, /* `mark` */
};

struct message {
    uint32_t type, operation;
    union {
        struct {
            uint32_t uid, gid; /* to run as; 0 keeps those that it has */
            uint32_t has_out, overwrite;
        } start;
        struct frame_configure configure;
        struct frame_execute execute;
        struct frame_plant plant;
        struct {
            struct frame_collect frame;
            uint32_t dry_run; /* the files are inspected, and not written */
            uint32_t autorun_policy;
        } collect;

        uint32_t missing_layers, code, refusal, decoys, signal;
        uint16_t port;
        struct frame_mark mark;
        struct autorun_cause autorun;
        struct witness_record witness;
        struct frame_exited exited;
        struct {
            uint32_t kind, begins, size;
        } part;
        struct {
            uint32_t cut_short; /* some of the results are missing */
            uint32_t torn;      /* and so is some of the last part that has begun */
        } parts_end;
        struct {
            uint64_t size;
            uint8_t sha256[SHA256_SIZE];
        } file;
        struct {
            uint32_t last, cut_short;
        } call;
    };
};

struct packet {
    struct message message;
    char data[MESSAGE_MAX_DATA + 1]; /* terminated */
    size_t size;
    int fds[STREAM_COUNT];
    size_t fd_count;
};

/* `size` is that of the path and the detail together. */
static inline bool witness_record_is_valid(const struct witness_record *record, size_t size)
{
    return record->kind <= WITNESS_TALLY && record->path_size < WITNESS_MAX_PATH &&
           record->detail_size <= WITNESS_MAX_DETAIL &&
           (size_t)record->path_size + record->detail_size == size &&
           (record->kind != WITNESS_TALLY ||
            record->detail_size == WITNESS_COUNTERS * sizeof(uint64_t));
}

/* Each returns false with errno; a peer that has gone is EPIPE. */
bool packet_send(int socket, struct iovec *parts, size_t count, const int *fds, size_t fd_count);
bool message_send(int socket, const struct message *message, const void *data, size_t size,
                  const int *fds, size_t fd_count);

/* Unless it `takes_fds`, the kernel closes any that were sent. */
bool message_receive(int socket, struct packet *packet, bool takes_fds);
