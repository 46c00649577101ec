/* The verdict in plain lines on stderr, for a caller who did not ask for the result object. */
#pragma once

#include "broker/run.h"

/* Says nothing about a clean task. */
void verdict_explain(const struct sandbox *sandbox, const struct sandbox_config *config);
