/* The tools, as one table: it gives their listing, and the checks of their arguments. */
#pragma once

#include "mcp/mcp.h"

json_t *tools_describe(const struct mcp_settings *settings);

/* NULL if these settings offer no tool of that name. */
const struct tool *tools_find(const struct mcp_settings *settings, const char *name);

/* Checks the use's arguments, and begins it. */
void tool_begin(struct use *use);

/* Takes the next parcel of its call. */
void tool_hear(struct use *use, const struct rpc_message *parcel);
