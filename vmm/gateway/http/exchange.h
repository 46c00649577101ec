/* Carries HTTP/1 over a connection, one request and its reply at a time. Heads are held until
 * they have been inspected; bodies stream both ways at once. */
#pragma once

#include "gateway/connection.h"

/* The first `sent` bytes of the guest's queue, a part of its first line, have already gone to
 * the server. Returns true if both sides have agreed to go on as a WebSocket. */
bool exchange_run(struct connection *connection, size_t sent);

/* Tells the guest, as a reply, why the connection was denied. */
void exchange_refuse(struct connection *connection);
