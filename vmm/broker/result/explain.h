/* An outcome in plain lines, for a caller who did not ask for the result object. */
#pragma once

#include "broker/result/outcome.h"

/* Returns an array of lines, which is empty if all went well. Only if they are `for_person` do they
 * tell how to allow what was denied. */
json_t *explain_outcome(const struct job_outcome *outcome, bool for_person);

void explain_add(json_t *lines, const char *format, ...) PRINTF(2, 3);

/* Writes such lines to standard error. */
void explain_show(const json_t *lines);
