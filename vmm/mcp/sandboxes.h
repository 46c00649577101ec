/* The server's sandboxes. A client that has sent "initialize" has one, which is replaced when it
 * has ended. A stateless client creates them, and names one in each call by its handle. */
#pragma once

#include "mcp/mcp.h"

/* Gives the call a new sandbox, which has begun to start. If there is no room, the one that has
 * been idle longest is ended. False if the call has failed. */
bool sandboxes_create(struct tool_call *call);

/* Gives the call the sandbox with that handle. False if the call has failed. */
bool sandboxes_choose(struct tool_call *call, const char *handle);

/* Ends a sandbox and its calls, and waits until its record is sealed. */
void sandboxes_end(struct mcp *mcp, struct mcp_sandbox *sandbox, const char *reason);

/* Call it before each round of the loop. Returns when to call it again. */
int64_t sandboxes_tick(struct mcp *mcp);

/* Calls the broker of the call's sandbox, after starting one if need be. Takes over `head`. */
void tool_call_forward(struct tool_call *call, json_t *head, const void *data, size_t size);

/* Passes on the messages that the call's broker has sent. */
void tool_call_advance(struct tool_call *call);
