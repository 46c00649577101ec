/* Decodes the parts that a cell or a builtin writes, and passes them to the broker. */
#pragma once

#include "base/matcher.h"
#include "proto/link.h"

/* Opens a process's STREAM_RESULTS. The task itself can write there, so what is malformed or over
 * the limits is no fault of the guest: that part, or all from there on, is dropped. */
void parts_attach(struct link *link, uint32_t operation, const struct matcher *decoys);

/* Whether every process is between two parts. */
bool parts_are_whole(void);
