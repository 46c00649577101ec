/* What "mvbox run" shares with the other commands that run a task. */
#pragma once

#include "broker/run.h"
#include "config/options.h"

/* Says on standard error what the result object says in its fields. */
void run_explain(const struct sandbox *sandbox, const struct sandbox_config *config);
