/* Passes the output of an execution's terminal to the broker, through the filter of
 * escape_filter.h. */
#pragma once

#include "proto/link.h"

/* Opens the channels of the execution's standard output and error, and owns the broker's pipes for
 * those. Sets link->failed if it cannot. */
void terminal_attach(struct link *link, uint32_t operation, int output, int errors);
