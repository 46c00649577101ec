/* Runs a granted connection, on its own thread. It connects to the server, detects which protocol
 * the guest uses, and relays the bytes with as much inspection as the policy calls for. */
#pragma once

#include "gateway/connection.h"

void relay_connection(struct connection *connection);
