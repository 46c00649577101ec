/* Keeps the values of the secrets that come from files up to date. The gateway can open no such
 * file, so it asks the helper, as proto/gateway.h describes. */
#pragma once

#include "gateway/connection.h"

/* Replies are scrubbed of this many values of each secret, the current one included. */
#define ROTATION_SCRUBBED 8

/* Call it before each request. Afterwards each secret of the connection's host has the value that
 * its file had during the call, unless the file could not be used. */
void rotation_refresh(struct connection *connection);
