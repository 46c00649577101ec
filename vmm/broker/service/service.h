/* The broker of a sandbox that serves clients. proto/broker.h says how it is spoken to. */
#pragma once

#include "broker/sandbox.h"

/* Runs the sandbox until it is ended. BROKER_FD_CONTROL leads to the front end. `saved` is
 * what it starts from, or NULL. */
void service_run(struct supervisor *supervisor, const struct sandbox_config *config,
                 struct saved *saved);

/* Tells the front end of a sandbox that will not be started. */
void service_decline(const struct error *error, enum problem problem);

/* A "checked" or "ready" control message. */
json_t *service_describe(const char *type, const struct settings *settings);
