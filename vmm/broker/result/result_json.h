/* The result object, which docs/result.md describes. */
#pragma once

#include "broker/result/outcome.h"

json_t *result_describe_outcome(const struct job_outcome *outcome);

/* The same for the sandbox as a whole. */
json_t *result_describe(const struct sandbox *sandbox);

/* The same without anything that the task has chosen: its output, results, files and kernel log. */
json_t *result_summarize(const struct sandbox *sandbox);
