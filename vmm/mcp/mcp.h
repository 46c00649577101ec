/* An MCP server on standard input and output, with one sandbox. The operator's settings are
 * trusted. The client's messages are not: a model writes them, and a task may have steered it. */
#pragma once

#include "client/client.h"
#include "mcp/excerpt.h"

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
    json_t *instructions; /* what the model is told of the sandbox */
};

/* One call of a tool, from its request to its result. */
struct tool_call {
    struct tool_call *next;
    struct mcp *mcp;
    json_t *id, *arguments;
    const struct tool *tool;
    struct rpc_stream stream;
    bool finished;

    struct excerpt output, values;
    struct buffer content; /* of a file that is read */
    uint64_t file_size;
    json_t *images;
    size_t images_left_out;
    struct buffer notes; /* what mvbox itself reports, a line each */
    bool failed, truncated;
};

struct mcp {
    const struct mcp_settings *settings;
    struct launcher *launcher;
    struct loop *loop;
    struct client client;
    bool has_sandbox;
    int64_t expiry;
    struct tool_call *calls;
    size_t call_count;
};

/* Serves until the input ends, or *cancelled_by is set. Sandboxes have the launcher's first
 * profile. */
void mcp_serve(const struct mcp_settings *settings, struct launcher *launcher, struct loop *loop,
               const int *cancelled_by);

/* Calls the broker, after starting a sandbox if there is none. Takes over `head`. */
void tool_call_forward(struct tool_call *call, json_t *head, const void *data, size_t size);

/* Sends the call's result, which is taken over. */
void tool_call_respond(struct tool_call *call, json_t *result);
