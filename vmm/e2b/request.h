/* One HTTP request. Its handler runs once the whole body has come, and answers at once, or later
 * from `hear` or `watch`. The first answer stands. A request whose client goes is freed, with
 * its call to the keeper. */
#pragma once

#include "e2b/server.h"

#define MAX_ARGUMENT 100

struct request;
typedef void request_handler(struct request *request);
typedef void request_listener(struct request *request, const struct rpc_message *parcel);

/* How errors and streams are written. */
enum dialect {
    DIALECT_REST,
    DIALECT_LINES,          /* the code interpreter's: errors as text, a stream as NDJSON */
    DIALECT_CONNECT,        /* a unary call of Connect */
    DIALECT_CONNECT_STREAM, /* a streaming one */
};

struct request {
    struct request *next;
    struct server *server;
    struct MHD_Connection *connection;
    struct peer *peer;

    /* From the router. */
    request_handler *handle; /* NULL if it was refused, or once it has been called */
    enum dialect dialect;
    char argument[MAX_ARGUMENT]; /* what stood for the * of its route */
    char key_hash[KEY_HASH_TEXT];
    struct tenant *tenant; /* NULL without a tenant's key or token */
    struct box *box;
    bool takes_json;
    struct buffer body;
    uint64_t received, charged; /* bytes of it; against its tenant */
    json_t *json;               /* the body, if its route takes that */

    /* While it waits. */
    struct rpc_stream call;
    request_listener *hear; /* gets each parcel of the call but a refusal */
    request_handler *watch; /* is called after each round of the loop */
    request_handler *pulse; /* keeps a quiet stream open */
    int64_t next_pulse;
    json_t *notes;           /* the handler's own, */
    struct buffer scraps[2]; /* and these */
    size_t notes_size;       /* what they hold of the guest's */
    struct watch hang_up;

    /* The answer. */
    unsigned status;  /* 0 until there is one */
    const char *type; /* a constant, or NULL */
    struct MHD_Response *response;
    size_t response_size; /* what the library holds for it */
    struct buffer out;
    bool arrived, suspended, taken, streaming, finished, broken;
};

const char *request_header(const struct request *request, const char *name);

/* "" if it is absent. One that is not UTF-8 or has a NUL refuses the request, and is "" too. */
const char *request_query(struct request *request, const char *name);

void request_hold(struct request *request, struct box *box);

/* Calls the keeper of the request's sandbox, in place of any earlier call. Takes over `head`. */
void request_call(struct request *request, request_listener *hear, json_t *head, const void *data,
                  size_t size);

/* A listener that replies with the "answer" of the last parcel, or with an empty object. */
request_listener reply_with_answer;

void reply_bytes(struct request *request, unsigned status, const char *type,
                 const struct buffer *body);

/* Takes over `value`. With NULL there is no body. */
void reply_json(struct request *request, unsigned status, json_t *value);

/* Owns `fd`, and sends `size` bytes from `offset`. */
void reply_file(struct request *request, const char *type, int fd, uint64_t offset, uint64_t size);

/* Adds to the answer that was just given. */
void reply_header(struct request *request, const char *name, const char *value);

/* Also ends a stream that has begun, in the way that its dialect has for that. */
void reply_problem(struct request *request, enum problem problem, const char *format, ...)
    PRINTF(3, 4);

/* Says that the sandbox has ended, because of `reason`. */
void reply_gone(struct request *request, enum problem problem, const char *id, const char *reason);

/* A stream. What is appended to `out` is sent; stream_put() appends a message, and takes it over.
 */
void stream_begin(struct request *request, const char *type);
void stream_put(struct request *request, json_t *message);
void stream_end(struct request *request, json_t *last);

/* For the daemon: passes on what its call has brought; and frees it. */
void request_advance(struct request *request);
void request_free(struct request *request);

/* For the daemon, once there is a status. */
struct MHD_Response *request_take_response(struct request *request);

/* For the daemon: sets the request up from its headers, or refuses it; and hands it on when whole.
 */
void router_choose(struct request *request, const char *method, const char *path);
void router_dispatch(struct request *request);

/* Whether the key that a request came with is still its tenant's. */
bool router_still_admits(const struct request *request);

/* Has the daemon leave the connection alone until there is something to send. */
void daemon_suspend(struct request *request);
