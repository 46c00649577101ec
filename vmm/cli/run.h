/* What "mvbox run" shares with the other commands that run a task. */
#pragma once

#include "broker/run.h"
#include "config/options.h"

/* Parses the words of "mvbox run" or "mvbox exec", and completes their program, which may mean
 * reading the --code file. With --help, it shows that and returns false. */
bool run_parse(struct options *options, const struct command *command, char **words,
               struct error *error);

/* Says on standard error what the result object says in its fields. */
void run_explain(const struct sandbox *sandbox);
