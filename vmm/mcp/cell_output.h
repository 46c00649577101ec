/* Chooses, of the forms in which a cell gives a result, the one that a model can use. */
#pragma once

#include "mcp/mcp.h"

/* Each takes the broker's message of that type. */
void cell_output_add_result(struct tool_call *call, const json_t *result);
void cell_output_add_exception(struct tool_call *call, const json_t *exception);
