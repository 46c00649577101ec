/* Confines the gateway. It holds secrets while it parses what guests and servers send, so it first
 * gives up every right except to resolve names and to connect to the policy's ports. */
#pragma once

#include "gateway/config.h"

/* Call it before any thread is started. Adds to *missing the layers that this host cannot apply. */
bool gateway_confine(const struct config *config, uint32_t *missing, struct error *error);
