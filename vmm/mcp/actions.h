/* What each tool does. One function begins it, with arguments that have been checked; another may
 * add to its result from the last message of a call that was not refused. */
#pragma once

#include "mcp/mcp.h"

typedef void action_begin(struct tool_call *call);
typedef void action_end(struct tool_call *call, const json_t *end);

action_begin begin_create, begin_close, begin_python, begin_command, begin_write, begin_read,
    begin_list, begin_import, begin_save;
action_end end_create, end_python, end_command, end_write, end_read, end_list, end_save;

/* Takes the next piece of a file that is read. */
void take_content(struct tool_call *call, const char *data, size_t size);
