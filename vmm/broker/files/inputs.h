/* Files and folders that are copied into /task. */
#pragma once

#include "broker/sandbox.h"
#include "config/sandbox_config.h"
#include "proto/tree/pack.h"

/* Fails, before anything is started, if the inputs cannot all be read or do not fit in `disk`. */
bool inputs_check(const struct inputs *inputs, uint64_t disk, struct error *error);

bool inputs_put(const struct inputs *inputs, struct sandbox *sandbox, struct error *error);
