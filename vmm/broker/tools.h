/* A task's calls to the host programs that it was given. The request is a tool's standard input,
 * and the reply its standard output. The helper runs the program. */
#pragma once

#include "base/buffer.h"
#include "proto/worker.h"

struct sandbox;

struct tools {
    struct buffer arriving;
    struct tool_call *running;
    uint64_t count, running_count;
};

/* Takes a MESSAGE_CALL. Fails if it breaks the limits that the worker keeps. */
bool tools_on_message(struct sandbox *sandbox, const struct packet *packet, struct error *error);

/* Ends the tools that still run. */
void tools_close(struct tools *tools);
