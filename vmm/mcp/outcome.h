/* Puts a tool's result together: what the guest made, cut to size, and in a block of its own what
 * mvbox has to say, which no output can crowd out. */
#pragma once

#include "mcp/mcp.h"

void outcome_remark(struct use *use, const char *format, ...) PRINTF(2, 3);

/* Ends the use as an error, with this remark. */
void outcome_fail(struct use *use, const char *format, ...) PRINTF(2, 3);

/* Takes over `data`, a string of base64. */
void outcome_add_image(struct use *use, const char *type, json_t *data);

/* Ends the use. `end` is its call's last parcel, or NULL. */
void outcome_send(struct use *use, const json_t *end);
