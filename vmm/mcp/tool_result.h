/* Builds a tool's result. The guest's output comes first, cut to size. mvbox's own notes follow in
 * a separate block, so that no amount of output can push them out. */
#pragma once

#include "mcp/mcp.h"

void tool_result_note(struct tool_call *call, const char *format, ...) PRINTF(2, 3);

/* Ends the call as an error, with this note. */
void tool_result_fail(struct tool_call *call, const char *format, ...) PRINTF(2, 3);

/* Takes over `data`, a string of base64. */
void tool_result_add_image(struct tool_call *call, const char *type, json_t *data);

/* Ends the call. `end` is the broker's last message, or NULL. */
void tool_result_send(struct tool_call *call, const json_t *end);

/* The JSON Schema of every result's structuredContent. */
json_t *tool_result_schema(void);
