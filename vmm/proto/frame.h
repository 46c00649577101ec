/* The protocol between the worker and the agent: frames on one byte stream. Both run on one
 * machine, so numbers are in its byte order. The worker trusts nothing in a frame.
 *
 * The side that begins an operation numbers it. An operation has up to STREAM_COUNT
 * channels, each of which carries bytes one way, with its own flow control.
 *
 * A saved sandbox holds the agent of the release that made it. So a frame keeps its number and its
 * layout for good, and a release that adds one for the host to send raises FRAME_VERSION, and does
 * not send it to an older agent. */
#pragma once

#include "base/util.h"

#define FRAME_VERSION 1
#define FRAME_MAX_PAYLOAD (64 * KIB - sizeof(struct frame))

struct frame {
    uint32_t size; /* of the payload that follows */
    uint32_t operation;
    uint16_t type;
    uint16_t stream;
};

enum frame_type {
    /* Either way, about one channel. */
    FRAME_DATA = 1,
    FRAME_END,    /* the sender has finished; the last frame of a channel */
    FRAME_CREDIT, /* a uint32_t: how many more bytes the receiver has room for */
    FRAME_RESET,  /* the receiver wants no more; the sender answers with FRAME_END */

    /* From the host. */
    FRAME_CONFIGURE, /* frame_configure; answered by FRAME_DONE */
    FRAME_EXECUTE,   /* frame_execute; answered by FRAME_EXITED */
    FRAME_KILL,      /* ends every process of an execution */
    FRAME_PARK,      /* keeps an execution for EXECUTE_PARKED; answered by FRAME_DONE */
    FRAME_PUT,       /* a tree for /task comes on STREAM_TREE; answered by FRAME_DONE */
    FRAME_COLLECT,   /* frame_collect; what changed in /task goes on STREAM_TREE; FRAME_DONE */

    /* From the guest. */
    FRAME_DONE,   /* empty, or why the operation failed */
    FRAME_EXITED, /* frame_exited, once no process of the execution is left */

    /* The network and tools. The guest begins the first four. */
    FRAME_LOOKUP,   /* frame_target */
    FRAME_DATAGRAM, /* frame_target: the task tried UDP */
    FRAME_CONNECT,  /* frame_target; answered by FRAME_OUTCOME */
    FRAME_CALL,     /* a tool's name, a newline and a request go up; a call_reply comes down */
    FRAME_OUTCOME,  /* a uint32_t */
    FRAME_TRUST,    /* certificates for TRUST_PATH come on STREAM_TREE; answered by FRAME_DONE */

    /* Evidence. */
    FRAME_WITNESS, /* from the guest, in no operation: records of guest/kernel/abi.h */
    FRAME_PLANT,   /* from the host: frame_plant of decoys.h; answered by FRAME_DONE */

    /* Jobs. */
    FRAME_SIGNAL, /* from the host: a uint32_t, for the group of an execution's first process */
    FRAME_DRAIN,  /* from the host: FRAME_DONE follows all that the witness has seen */
    FRAME_MARK,   /* from the guest: frame_mark */

    /* From the guest, in no operation: a uint16_t, a loopback port that the task has tried. */
    FRAME_LOOPBACK,

    FRAME_RESIZE, /* from the host: the terminal_size of an execution */

    /* Saving; all from the host. After FRAME_PAUSE the task is frozen, and the agent sends its
     * FRAME_DONE and then only answers. A guest that is saved then has no frame on its way. */
    FRAME_PAUSE,
    FRAME_RESUME,   /* frame_configure: a new host has loaded the save; answered by FRAME_DONE */
    FRAME_CONTINUE, /* ends the pause; after FRAME_RESUME, also every operation not taken up */

    FRAME_LIMITS, /* from the guest: a uint8_t, the limits that an execution has reached */
    /* From the host: a uint16_t, a port on the guest's loopback to connect to. It opens STREAM_DOWN
     * and STREAM_UP, whatever the FRAME_DONE that answers it says. */
    FRAME_DIAL,
};

/* An execution's channels are its descriptors of the same numbers. */
enum stream {
    STREAM_STDIN,
    STREAM_STDOUT,
    STREAM_STDERR,
    STREAM_REQUEST, /* what to run; see request.h */
    STREAM_RESULTS, /* a cell's results; see results.h */
    STREAM_COUNT,
    STREAM_TREE = 0, /* the one channel of a file operation; see tree.h */
    STREAM_DOWN = 0, /* the two of a connection or a call: to the guest, */
    STREAM_UP = 1,   /* and from it */
};

static inline bool stream_is_input(unsigned stream)
{
    return stream == STREAM_STDIN || stream == STREAM_REQUEST;
}

/* The settings that turn a booted or restored guest into one particular sandbox. */
struct frame_configure {
    uint8_t entropy[32];
    int64_t seconds, nanoseconds;
    uint64_t disk;
    uint64_t pids;
    char hostname[32];
    uint64_t as_user;     /* 1 if the task is "user", in /home/user; see guest/system/user.h */
    uint64_t grants_root; /* see guest/system/superuser.h */
};

enum execute_flag {
    /* The process is a cell runner or a builtin. It keeps STREAM_REQUEST, and has STREAM_RESULTS,
     * where a FRAME_MARK follows each piece. If it cannot be started, the sandbox goes on. */
    EXECUTE_RESULTS = BIT(0),
    EXECUTE_PARKED = BIT(1),  /* takes over the parked cell runner */
    EXECUTE_BUILD = BIT(2),   /* it and all later ones are root, and may change the image */
    EXECUTE_ROOT = BIT(3),    /* it alone is root, if that was granted */
    EXECUTE_RESUMED = BIT(4), /* takes up the channels of an execution from before FRAME_RESUME */
    EXECUTE_LIMITS = BIT(5),  /* a FRAME_LIMITS precedes each mark */
};

/* After EXECUTE_BUILD, this program prints the changes as a layer. */
#define BUILD_PACKER "/.mvbox/bin/mvbox-pack"

struct terminal_size {
    uint16_t rows, columns;
};

struct frame_execute {
    uint32_t flags;
    /* Unless it has no rows, the three standard streams are a terminal, which STREAM_STDIN and
     * STREAM_STDOUT lead to. Its output ends when the leader of its session does. */
    struct terminal_size terminal;
};

/* Says how much output had been written when the results so far were sent, because the channels may
 * overtake each other. Every witness record from before those results precedes the mark. */
struct frame_mark {
    uint64_t written[2]; /* to stdout and stderr; UINT64_MAX for one that has ended */
};

struct frame_collect {
    uint64_t max_bytes;
    uint64_t as_changes; /* for a workspace: links and deletions are sent too */
};

enum limit {
    LIMIT_MEMORY = BIT(0),
    LIMIT_PIDS = BIT(1),
    LIMIT_DISK = BIT(2),
    LIMITS_ALL = BIT(3) - 1,
};

struct frame_exited {
    uint8_t code;
    uint8_t signal; /* 0 if it exited */
    uint8_t limits; /* those that it ran into */
};

/* The guest's operations have this bit, and rising numbers. */
#define OPERATION_BY_GUEST BIT(31)
#define GUEST_MAX_OPERATIONS 400 /* connections and calls that are open at once */

struct frame_target {
    uint32_t port;
    char host[256]; /* a name or an address, padded with NULs */
};

/* A connection may first get OUTCOME_GRANTED, and then gets exactly one of the other outcomes.
 * OUTCOME_CONNECTED opens its channels. */
enum outcome {
    OUTCOME_GRANTED,
    OUTCOME_CONNECTED,
    OUTCOME_DENIED,
    OUTCOME_REFUSED,
    OUTCOME_UNREACHABLE,
    OUTCOMES,
};

#define CALL_MAX_NAME 64
#define CALL_MAX_REQUEST MIB
#define CALL_MAX_SIZE (CALL_MAX_NAME + 1 + CALL_MAX_REQUEST)

/* This header is followed by the tool's output, or by the reason why the call was refused. */
struct call_reply {
    uint8_t status, refused;
};

#define TRUST_PATH "/.mvbox/ca-certificates.pem"

/* The codec. */

void frame_encode(void *out, enum frame_type type, uint32_t operation, unsigned stream,
                  size_t size);

enum frame_status {
    FRAME_WHOLE,
    FRAME_PARTIAL,
    FRAME_OVERSIZED,
};

/* Looks at the frame that `data` begins with. Its payload follows the header. */
enum frame_status frame_decode(const void *data, size_t size, struct frame *frame);

/* Copies a payload that must have exactly `size` bytes. */
bool frame_unpack(const struct frame *frame, const void *payload, void *out, size_t size);
