/* One HTTP request. Its handler runs once the whole body has arrived, or for an upload as soon as
 * the headers have. It answers at once, or later from `on_message` or `poll`. Only the first answer
 * counts. A request whose client disconnects is freed, and its call to the broker is closed.
 *
 * Those three functions run on the tenant's fiber, so that one tenant's large requests cannot hold
 * up another's. The fiber may pause in any function that takes or sends large JSON. The request and
 * its sandbox stay valid meanwhile, but the request may have become `finished`, and a reload may
 * have changed the tenant's limits. Only `handle` may read headers and the query. */
#pragma once

#include "e2b/server.h"

#define MAX_ARGUMENT 100
#define KEEPALIVE_MS 25000
#define ENVELOPE_SIZE 5 /* a byte of flags and a size, before each message of a Connect stream */

struct request;
typedef void request_handler(struct request *request);
typedef void request_listener(struct request *request, const struct rpc_message *message);

/* How errors and streams are written. */
enum protocol {
    PROTOCOL_REST,
    PROTOCOL_LINES,          /* the code interpreter's: errors as text, a stream as NDJSON */
    PROTOCOL_CONNECT,        /* a unary call of Connect */
    PROTOCOL_CONNECT_STREAM, /* a streaming one */
};

struct request {
    struct request *next;
    struct server *server;
    struct MHD_Connection *connection;
    struct peer *peer;
    const char *method;

    /* From the router. */
    request_handler *handle; /* NULL if it was refused */
    const json_t *operation; /* its route in openapi.json, or NULL */
    enum protocol protocol;
    char argument[MAX_ARGUMENT]; /* what stood for the {id} of its route */
    char key_hash[KEY_HASH_TEXT];
    struct tenant *tenant; /* NULL without a tenant's key or token */
    struct sandbox *sandbox;
    bool takes_json;
    bool as_root;   /* it names the user "root", which the broker may refuse */
    bool is_upload; /* its body is taken as it comes, and the client waits while `body` is full */
    bool is_signed; /* it came by a signed URL */
    struct buffer body;
    uint64_t received, charged; /* bytes of the body, and those counted against its tenant */
    json_t *json;               /* the parsed body, while a handler that takes JSON runs */

    /* While it waits. */
    struct rpc_stream call;
    unsigned resumes;             /* of its sandbox, when the call began */
    bool has_woken;               /* it has had its paused sandbox resumed, or tried to */
    request_listener *on_message; /* gets each message of the call but a refusal */
    request_handler *poll;        /* is called after each round of the loop */
    request_handler *on_outcome;  /* for request_await() */
    request_handler *keepalive;   /* keeps a quiet stream open */
    int64_t next_keepalive;
    json_t *state;                 /* whatever the handler needs later */
    struct buffer partial_text[2]; /* a split character of stdout, and of stderr */
    size_t state_size;             /* the bytes from the guest that `state` holds */
    struct upload *upload;         /* or NULL */
    struct watch hang_up;
    struct tunnel *tunnel; /* once its connection is upgraded; see routes/ports.h */

    /* The answer. */
    unsigned status;   /* 0 until there is one */
    const char *type;  /* a constant, or NULL */
    char *disposition; /* its Content-Disposition, or NULL */
    struct MHD_Response *response;
    size_t response_size; /* what the library holds for it */
    struct buffer out;
    bool streaming;
    bool finished; /* nothing more will be added to the answer */
    bool broken;   /* the connection is to be closed without a proper end */

    /* For http.c. */
    bool arrived, dispatched, suspended;
    bool taken;  /* libmicrohttpd has the response */
    bool busy;   /* the tenant's fiber is working on it */
    bool closed; /* its connection has gone, so it is freed as soon as it is not busy */
};

const char *request_header(const struct request *request, const char *name);

/* The path and the query, as the client sent them. */
const char *request_target(const struct request *request);

/* Returns "" for a parameter that is absent. If it is not UTF-8 or has a NUL, this refuses the
 * request, and returns "" too. */
const char *request_query(struct request *request, const char *name);

/* Sets the request's sandbox, which is then not freed before the request is. */
void request_hold(struct request *request, struct sandbox *sandbox);

/* Calls the broker of the request's sandbox, in place of any earlier call. Takes over `head`. */
void request_call(struct request *request, request_listener *on_message, json_t *head,
                  const void *data, size_t size);

/* Waits until `outcome` has "done", and makes it the request's `state`. Then the request gets its
 * "refusal" if it has one, and otherwise goes to `on_outcome`. */
void request_await(struct request *request, json_t *outcome, request_handler *on_outcome);

/* Answers with 204. */
request_handler reply_with_nothing;

/* A listener that replies with the "answer" of the last message, or with an empty object. */
request_listener reply_with_answer;

/* Takes the memory of `body`, and leaves it empty. */
void reply_bytes(struct request *request, unsigned status, const char *type, struct buffer *body);

/* Takes over `value`. With NULL there is no body. */
void reply_json(struct request *request, unsigned status, json_t *value);

/* Owns `fd`, and sends `size` bytes from `offset`. */
void reply_file(struct request *request, const char *type, int fd, uint64_t offset, uint64_t size);

/* Adds a header to the answer that was just given. */
void reply_header(struct request *request, const char *name, const char *value);

/* Answers with an error. If a stream has begun, it ends with its protocol's form of an error. */
void reply_problem(struct request *request, enum problem problem, const char *format, ...)
    PRINTF(3, 4);

/* The same for the message "refused" of proto/broker.h. */
void reply_refusal(struct request *request, const json_t *refusal);

/* The HTTP status of a problem, which may be any number. */
unsigned problem_status(uint64_t problem);

/* The SDKs tell a sandbox that is gone from one that cannot be reached by these words. */
#define SANDBOX_NOT_FOUND "was not found"

/* Says that the sandbox has ended, because of `reason`. */
void reply_gone(struct request *request, enum problem problem, const char *id, const char *reason);

/* Once a stream has begun, whatever is appended to `out` is sent. stream_put() appends a message,
 * and takes it over. */
void stream_begin(struct request *request, const char *type);
void stream_put(struct request *request, json_t *message);
void stream_end(struct request *request, json_t *last);

/* Begins a stream whose status and headers are another server's. Takes over `response`, which may
 * be one that sends `out` and has `size` bytes, or MHD_SIZE_UNKNOWN. */
void stream_relay(struct request *request, unsigned status, struct MHD_Response *response);
struct MHD_Response *stream_make_response(struct request *request, uint64_t size);

/* The rest is for http.c. */

/* Passes on the messages that the request's call has brought, and polls it. */
void request_advance(struct request *request);
void request_free(struct request *request);

/* Call it once the request has a status. */
struct MHD_Response *request_take_response(struct request *request);

/* Finds the request's tenant and handler from its headers, or refuses it. */
void router_choose(struct request *request, const char *method, const char *path);

/* Parses the whole body, and calls the handler. Returns false if the request must wait. */
bool router_dispatch(struct request *request);

/* Whether the key that a request came with is still its tenant's. */
bool router_still_admits(const struct request *request);

/* Has libmicrohttpd leave the connection alone until there is something to send. */
void http_suspend(struct request *request);
