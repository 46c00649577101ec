/* An MCP server on standard input and output, with one lasting sandbox. The operator's settings are
 * trusted. The client's messages are not: a model writes them, and a task may have steered it. */
#pragma once

#include "audit/lines.h"
#include "client/client.h"
#include "mcp/excerpt.h"

/* A host folder from which files may be copied into the sandbox. */
struct host_folder {
    int fd;
    const char *path; /* absolute, with no link in it */
};

struct mcp_settings {
    const char *mvbox;
    json_t *sandbox; /* the `settings` of proto/broker.h */
    const struct host_folder *sources;
    size_t source_count;
    const char *out; /* or NULL */
    uint64_t max_text, lifetime_ms;
    json_t *briefing; /* what the model is told of the sandbox */
};

/* One use of a tool, from its request to its result. */
struct use {
    struct use *next;
    struct mcp *mcp;
    json_t *id, *arguments;
    const struct tool *tool;
    struct rpc_stream call;
    bool finished;

    struct excerpt output, values;
    struct buffer content; /* of a file that is read */
    uint64_t file_size;
    json_t *images;
    size_t images_left_out;
    struct buffer remarks; /* mvbox's own, a line each */
    bool failed, truncated;
};

struct mcp {
    const struct mcp_settings *settings;
    struct loop *loop;
    struct client client;
    bool leased;
    int64_t expiry;
    struct use *uses;
    size_t use_count;
};

/* Serves until the input ends, or *cancelled_by is set. */
bool mcp_serve(const struct mcp_settings *settings, struct loop *loop, const int *cancelled_by,
               struct error *error);

/* Calls the keeper, after starting a sandbox if there is none. Takes over `head`. */
void use_call(struct use *use, json_t *head, const void *data, size_t size);

/* Sends the use's result, which is taken over. */
void use_respond(struct use *use, json_t *result);
