/* What a model is told about its sandbox, so that it does not try what the policy forbids. */
#pragma once

#include "config/sandbox_config.h"

/* `contents` is the description of the image, or "". */
json_t *instructions_write(const struct sandbox_config *config, const char *contents);
