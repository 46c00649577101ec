/* The tools, as one table: it gives their listing, and the checks of their arguments. */
#pragma once

#include "mcp/mcp.h"

json_t *tools_describe(const struct mcp_settings *settings);

/* NULL if these settings offer no tool of that name. */
const struct tool *tools_find(const struct mcp_settings *settings, const char *name);

/* Checks the call's arguments, and begins it. */
void tool_begin(struct tool_call *call);

/* Takes the next message of its call. */
void tool_on_message(struct tool_call *call, const struct rpc_message *message);
