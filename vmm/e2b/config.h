/* Puts the server's settings together from its flags, the file of --config and KEY_VARIABLE. */
#pragma once

#include "config/command.h"
#include "config/server_settings.h"

extern const struct command serve_command;

/* `flags` is a list of settings. `key_hash` is that of KEY_VARIABLE, or empty. Call config_free()
 * also after a failure. */
bool config_load(struct config *config, const struct buffer *flags, const char *key_hash,
                 struct error *error);
void config_free(struct config *config);
