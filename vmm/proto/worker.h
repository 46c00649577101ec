/* How mvbox-worker is started, and the messages between it and the broker, each one packet
 * of a SOCK_SEQPACKET socket. The worker trusts the broker. The broker does not trust the
 * worker, which reads what the guest sends. A message has fixed fields, and as its data either
 * bytes that the broker only passes on, or strings, each with its terminator. */
#pragma once

#include <sys/uio.h>

#include "base/buffer.h"
#include "base/error.h"
#include "guest/kernel/abi.h"
#include "proto/builtin.h"
#include "proto/decoys.h"
#include "proto/frame.h"
#include "proto/results.h"
#include "proto/tree/autorun.h"
#include "proto/tree/tree.h"

enum worker_fd {
    WORKER_FD_BROKER = 3,
    WORKER_FD_STREAM,  /* to the agent, through the monitor */
    WORKER_FD_OUT,     /* the folder for returned files; closed if there is none */
    WORKER_FD_GATEWAY, /* see proto/gateway.h */
    WORKER_FD_COUNT,
};

#define SHA256_SIZE 32
#define MESSAGE_MAX_DATA (16 * KIB)
#define PACKET_MAX_FDS 9

enum message_type {
    /* From the broker. */
    MESSAGE_START = 1, /* the first; `start` */
    MESSAGE_CONFIGURE, /* the rest become the frames of the same names */
    MESSAGE_EXECUTE,   /* with a descriptor for each stream up to STREAM_REQUEST */
    MESSAGE_KILL,
    MESSAGE_PARK,
    MESSAGE_PUT,      /* with a descriptor from which to read the tree */
    MESSAGE_RESERVE,  /* no frame; as data, one more path that MESSAGE_COLLECT is to leave free */
    MESSAGE_OUT_PATH, /* no frame; as data, the real path of --out; forgets the reserved paths */
    MESSAGE_COLLECT,
    MESSAGE_TRUST,  /* with a descriptor from which to read the certificates */
    MESSAGE_REPLY,  /* to a MESSAGE_CALL, with a descriptor from which to read it */
    MESSAGE_PLANT,  /* in no operation, it is no frame: the guest has these decoys already */
    MESSAGE_SIGNAL, /* `signal` */
    MESSAGE_DRAIN,
    MESSAGE_RESIZE, /* `terminal` */
    /* Answered once all that the guest sent before has been passed on. The answer has a failure if
     * a process is in the middle of a result. */
    MESSAGE_PAUSE,
    MESSAGE_RESUME, /* `configure` */
    MESSAGE_CONTINUE,
    MESSAGE_DIAL, /* `dial`, with a pipe for each of its streams */

    /* From the worker. */
    MESSAGE_CONFINED, /* the first; `missing_layers` */
    MESSAGE_FAILED,   /* the sandbox cannot go on: `code`, and the message as data */
    MESSAGE_DONE,     /* the data is empty, or the guest's description of a failure */
    MESSAGE_EXITED,
    MESSAGE_PART,      /* `part`, and a piece of it as data */
    MESSAGE_PARTS_END, /* `cut_short`: some of the parts are missing */
    MESSAGE_FILE,      /* `file`, and its path as data */
    MESSAGE_FOLDER,    /* the path of one that had to be made, as data */
    MESSAGE_REFUSED,   /* `refusal`, and the path as data */
    MESSAGE_UNWRITTEN, /* the same with an errno in `code`; no further file is written */
    MESSAGE_AUTORUN,   /* `autorun`, and the path as data; the file has another message too */
    MESSAGE_PROGRESS,  /* another MiB of files has come */
    MESSAGE_CALL,      /* `call`; the tool's name, then the next piece of its request */
    MESSAGE_WITNESS,   /* `witness`; a path, and the name asked for or a program's arguments */
    MESSAGE_LEAK,      /* `decoys`, a bit each; as data, a file's path, a NUL, and a URL */
    MESSAGE_LOOPBACK,  /* `port` */
    MESSAGE_MARK,      /* `mark` */
    MESSAGE_LIMITS,    /* `limits` */
    /* The changes to a workspace, which the worker passes on and does not write. */
    MESSAGE_ENTRY,       /* `entry`, and its path as data */
    MESSAGE_ENTRY_BYTES, /* the next piece of it as data */
    MESSAGE_ENTRY_END,   /* `autorun` */
};

/* One entry of a PART_ENTRIES: `entry`, and as strings its path, its link's target and its
 * metadata. */
#define PART_ENTRY PART_KINDS

/* A part as the worker has decoded it. A PART_ERROR has three strings. */
struct part {
    uint32_t kind, size;
    uint32_t begins; /* this is the first piece of its `size` bytes */
    union {
        int32_t pid;
        struct part_done done;
        struct builtin_entry entry;
        struct builtin_usage usage;
    };
};

struct witness_report {
    uint32_t kind, pid, number, cut; /* as in a witness_record */
    uint64_t counters[WITNESS_COUNTERS];
};

/* What the worker makes of the bytes that come from a guest's port. */
enum dial_kind {
    DIAL_RAW,       /* it passes them on */
    DIAL_TUNNEL,    /* it wraps them in messages; see worker/http_reply.h */
    DIAL_HTTP,      /* it decodes them into such messages */
    DIAL_HTTP_HEAD, /* the same, for a reply that has no body */
};

struct dial {
    uint16_t port, kind;
};

struct message {
    uint32_t type, operation;
    union {
        struct {
            uint32_t uid, gid; /* to run as; 0 keeps those that it has */
            uint32_t has_out, overwrite;
            uint32_t downloads; /* see worker/download.h */
            uint32_t is_paused; /* the guest comes from a save */
        } start;
        struct frame_configure configure;
        struct frame_execute execute;
        struct frame_plant plant;
        struct terminal_size terminal;
        struct {
            struct frame_collect frame;
            uint32_t dry_run; /* the files are inspected, and not written */
            uint32_t autorun_policy;
        } collect;

        uint32_t missing_layers, code, refusal, decoys, signal, cut_short;
        uint16_t port;
        uint8_t limits;
        struct dial dial;
        struct frame_mark mark;
        struct autorun_cause autorun;
        struct tree_entry entry;
        struct witness_report witness;
        struct frame_exited exited;
        struct part part;
        struct {
            uint64_t size;
            uint8_t sha256[SHA256_SIZE];
        } file;
        struct {
            uint32_t last, cut_short, named;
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

/* Writes at most `size` bytes of `text`, and a terminator. Returns where the next string goes. */
char *strings_add(char *end, const char *text, size_t size);

/* Reads the strings of some data that is itself followed by a terminator. */
struct strings {
    const char *next, *end;
};

static inline struct strings strings_of(const char *data, size_t size)
{
    return (struct strings){data, data + size};
}

/* Returns "" once they have run out. */
const char *strings_next(struct strings *strings);

/* Whether `path` is one of the strings in `reserved`, or lies beneath one. The empty string covers
 * every path. Case is ignored, as some file systems do. */
bool reserved_covers(const struct buffer *reserved, const char *path);

/* Each returns false with errno; a peer that has gone is EPIPE. */
bool packet_send(int socket, struct iovec *parts, size_t count, const int *fds, size_t fd_count);
bool message_send(int socket, const struct message *message, const void *data, size_t size,
                  const int *fds, size_t fd_count);

/* Takes up to *fd_count descriptors, and sets that to their number. Returns the packet's size, or
 * -1 with errno: EBADMSG if it did not fit. */
ssize_t packet_receive(int socket, struct iovec *parts, size_t count, int *fds, size_t *fd_count);

/* Unless it `takes_fds`, the kernel closes any that were sent. */
bool message_receive(int socket, struct packet *packet, bool takes_fds);

/* Closes the descriptors that came with a packet, except those that were taken from it. */
void packet_close_fds(struct packet *packet);
