/* Reaches the server of a connection that a rule covers: resolves its name, checks the
 * addresses, and connects to one of those very addresses; or asks the upstream proxy. */
#pragma once

#include "gateway/connection.h"

/* Opens connection->server, or else denies or fails the connection. */
enum gateway_outcome dial(struct connection *connection);
