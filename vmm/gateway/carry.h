/* The life of a granted connection, on its own thread: reach the server, see what the guest
 * speaks, and carry the bytes with as much inspection as the policy calls for. */
#pragma once

#include "gateway/connection.h"

void carry(struct connection *connection);
