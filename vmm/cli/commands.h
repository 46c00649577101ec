/* The subcommands. Each gets the arguments after its name, and returns the exit status. */
#pragma once

#include "base/error.h"

int command_run(char **arguments);
int command_doctor(char **arguments);
int command_ps(char **arguments);
int command_kill(char **arguments);
int command_image(char **arguments);
int command_audit(char **arguments);
int command_serve(char **arguments);
int command_mcp(char **arguments);
int command_broker(char **arguments);

/* For a command whose only options are --json and --help. False if it is to end with *status. */
bool parse_json_flag(char **arguments, const char *usage, bool *json, int *status);
