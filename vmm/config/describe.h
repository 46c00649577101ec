/* Describes a sandbox's configuration for its record. The values of variables and secrets are left
 * out. */
#pragma once

#include "config/sandbox_config.h"

/* Returns {"command": [...]} or {"cell": name}; for a sandbox that runs jobs, {"lasting": true}. */
json_t *config_describe_program(const struct program *program, const struct image *image);

/* Returns all of the task's grants and limits. */
json_t *config_describe_policy(const struct sandbox_config *config);

/* An option's key there: its name, with _ for -, and with the unit of a size or a time. */
#define RECORDED_KEY_SIZE 64
void config_recorded_key(const struct option *option, char key[RECORDED_KEY_SIZE]);
