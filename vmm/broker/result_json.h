/* The result object, which docs/result.md describes. */
#pragma once

#include "broker/sandbox.h"

json_t *result_describe(const struct sandbox *sandbox);

/* The same without anything that the task has chosen: its output, results, files and kernel log. */
json_t *result_summarize(const struct sandbox *sandbox);
