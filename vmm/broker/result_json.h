/* A finished task as the result object of docs/result.md. */
#pragma once

#include "base/json.h"
#include "broker/task.h"

json_t *result_describe(const struct task *task);

const char *status_name(enum status status);
