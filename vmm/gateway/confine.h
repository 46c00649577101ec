/* The gateway parses what guests and servers send while it holds secrets, so before it does,
 * it gives up everything but resolving names and connecting to the policy's ports. */
#pragma once

#include "gateway/config.h"

/* Needs a process of one thread. Adds to *missing the layers that this host lacks. */
bool gateway_confine(const struct config *config, uint32_t *missing, struct error *error);
