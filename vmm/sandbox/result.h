/* A finished task as the result object of docs/result.md. */
#pragma once

#include <jansson.h>

#include "sandbox/task.h"

json_t *result_describe(const struct task *task);

/* A JSON string, with U+FFFD for what is not UTF-8. */
json_t *result_text(const char *data, size_t size);
