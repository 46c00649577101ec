/* Runs the host programs that a task may call. The request is a tool's standard input, and the
 * reply its standard output; nothing of the guest's reaches its arguments or its environment. */
#pragma once

#include "audit/record.h"
#include "base/buffer.h"
#include "proto/worker.h"

struct sandbox;

struct tools {
    struct sandbox *sandbox;
    struct buffer arriving;
    struct call *running;
    uint64_t count, running_count;
};

/* The whole environment of a sandbox's tools, in one allocation: mvbox's own holds secrets. */
char **tools_environment(const char *id, const struct record_tags *tags);

/* Takes a MESSAGE_CALL. Fails if it breaks the limits that the worker keeps. */
bool tools_hear(struct tools *tools, const struct packet *packet, struct error *error);

/* Ends the tools that still run. */
void tools_close(struct tools *tools);
