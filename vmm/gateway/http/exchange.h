/* Relays HTTP/1 over a connection, one request and its reply at a time. A head (the first line and
 * the headers) is held until it has been inspected. Bodies stream in both directions at once. */
#pragma once

#include "gateway/connection.h"

/* Relays requests until the connection ends, or returns true when both sides have agreed to upgrade
 * it to a WebSocket. The first `sent` bytes of the guest's queue, which are part of its first line,
 * have already been forwarded. */
bool exchange_run(struct connection *connection, size_t sent);

/* Sends the guest a 403 or 502 reply that says why the connection was denied. */
void exchange_refuse(struct connection *connection);
