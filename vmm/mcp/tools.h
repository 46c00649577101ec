/* The table of tools, from which both tools/list and the checks of arguments come. */
#pragma once

#include "mcp/mcp.h"

/* For a stateless client, the tools take a handle, and two more create and close a sandbox. */
json_t *tools_describe(const struct mcp_settings *settings, bool is_stateless);

/* NULL if these settings offer no tool of that name. */
const struct tool *tools_find(const struct mcp_settings *settings, bool is_stateless,
                              const char *name);

/* Checks the call's arguments, and begins it. */
void tool_begin(struct tool_call *call);

/* Takes the broker's next message for the call. */
void tool_on_message(struct tool_call *call, const struct rpc_message *message);
