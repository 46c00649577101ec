/* Reads a cell's results, and passes their parts to the broker. */
#pragma once

#include "base/matcher.h"
#include "proto/link.h"

/* Opens the execution's STREAM_RESULTS. The task itself can write there, so what is
 * malformed or over the limits is no fault of the guest: the results are cut short. */
void parts_attach(struct link *link, uint32_t operation, const struct matcher *decoys);

/* The same under EXECUTE_LASTING. */
void parts_attach_lasting(struct link *link, uint32_t operation, const struct matcher *decoys);
