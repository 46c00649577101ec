/* Describes a sandbox's configuration for its record. The values of variables and secrets are left
 * out. */
#pragma once

#include "config/sandbox_config.h"

/* {"command": [...]}, or {"cell": name}. */
json_t *config_describe_program(const struct program *program, const struct image *image);

/* All that the task was allowed and limited to. */
json_t *config_describe_policy(const struct sandbox_config *config);
