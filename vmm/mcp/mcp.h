/* An MCP server on standard input and output. The operator's settings are
 * trusted. The client's messages are not: a model writes them, and a task may have steered it. */
#pragma once

#include "client/client.h"
#include "mcp/plain_text.h"

#define MCP_MAX_HANDLES 4
#define MCP_HANDLE_BYTES 16

/* A host folder from which files may be copied into the sandbox. */
struct host_folder {
    int fd;
    const char *path; /* absolute, with no link in it */
};

struct mcp_settings {
    const struct host_folder *sources;
    size_t source_count;
    const char *out; /* or NULL */
    uint64_t max_text, lifetime_ms;
    bool reaches_out;     /* the task may use hosts or tools */
    json_t *instructions; /* what the model is told of the sandbox */
};

struct mcp_sandbox {
    struct client client;
    bool is_open;                          /* `client` has been opened, and may since have ended */
    char handle[2 * MCP_HANDLE_BYTES + 1]; /* empty for the sandbox of a session */
    int64_t expiry, last_used;
};

/* Where the answer to a request goes, and in which form. */
struct reply {
    json_t *id;
    struct batch *batch; /* or NULL */
    bool is_stateless;   /* the request is of the revision 2026-07-28, which has no sessions */
};

/* One call of a tool, from its request to its result. */
struct tool_call {
    struct tool_call *next;
    struct mcp *mcp;
    struct reply reply;
    json_t *arguments;
    struct mcp_sandbox *sandbox; /* NULL until a stateless call has named one */
    const struct tool *tool;
    struct rpc_stream stream;
    bool finished;

    json_t *progress_token; /* or NULL */
    int64_t began, next_progress;

    struct plain_text printed[2]; /* stdout and stderr, on their way to `output` */
    struct excerpt output, values;
    struct buffer content; /* of a file that is read */
    uint64_t file_size;
    json_t *images;
    size_t images_left_out;
    struct buffer notes; /* what mvbox itself reports, a line each */
    bool failed, truncated;
    bool has_unseen_result; /* whose forms are of no use to a model */
};

struct mcp {
    const struct mcp_settings *settings;
    struct launcher *launcher;
    struct loop *loop;
    const char *version;                               /* what "initialize" has agreed on, or "" */
    struct mcp_sandbox sandboxes[1 + MCP_MAX_HANDLES]; /* the first is that of the session */
    struct tool_call *calls;
    size_t call_count;
};

/* Serves until the input ends, or *cancelled_by is set. Sandboxes have the launcher's first
 * profile. */
void mcp_serve(const struct mcp_settings *settings, struct launcher *launcher, struct loop *loop,
               const int *cancelled_by);

/* Sends the call's result, which is taken over. */
void tool_call_respond(struct tool_call *call, json_t *result);
