/* The commands that main.c lists. Each returns the exit status. */
#pragma once

#include "config/options.h"

int command_doctor(struct options *options);
int command_diff(struct options *options);
int command_apply(struct options *options);
int command_pool(struct options *options);
int command_ps(struct options *options);
int command_kill(struct options *options);
int command_start_sandbox(struct options *options);
int command_cp(struct options *options);
int command_pause(struct options *options);
int command_resume(struct options *options);
int command_fork(struct options *options);
int command_stop(struct options *options);
int command_mcp(const struct command *command, char **words);
int command_broker(struct options *options);

/* These parse their own words: run and exec report bad usage in a result object, and serve is
 * another program. */
int command_run(const struct command *command, char **words);
int command_exec(const struct command *command, char **words);
int command_serve(const struct command *command, char **words);

extern const struct command audit_commands[], image_commands[], policy_commands[];
extern const char audit_note[], image_note[];
