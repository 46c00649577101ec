/* What "mvbox run" shares with the other commands that run a task. */
#pragma once

#include "broker/run.h"
#include "config/options.h"

/* Completes the options' program: reads the --code file into `code`, if one is named. */
bool run_read_program(struct options *options, struct buffer *code, struct error *error);

/* Says on standard error what the result object says in its fields. */
void run_explain(const struct sandbox *sandbox);
