/* Connects to the server of a granted connection. It resolves the name, checks the addresses, and
 * connects only to an address that it has checked. With an upstream proxy, it asks that for a
 * tunnel. */
#pragma once

#include "gateway/connection.h"

/* Opens connection->server. Otherwise it denies the connection, or notes why it failed. */
enum gateway_outcome dial(struct connection *connection);
