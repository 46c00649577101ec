/* Starts the broker of a sandbox that belongs to this user, in the background. */
#pragma once

#include "broker/save/saved.h"
#include "config/options.h"

/* Runs in the broker's process. Sets *config, and *saved if the sandbox comes from a save. */
typedef bool start_configurer(void *argument, const struct sandbox_config **config,
                              struct saved **saved, struct error *error);

/* Settles what holds for each such sandbox. */
bool start_complete(struct options *options, struct error *error);

/* Returns the broker's "ready" message, or NULL. */
json_t *start_broker(start_configurer *configure, void *argument, struct error *error);
