/* The main thread's work: decides on the worker's requests, before anything is resolved, and
 * starts a thread for each connection that is granted. */
#pragma once

#include "gateway/gateway.h"

/* Takes `fd`, the socket of a GATEWAY_CONNECT. It is negative if there was no room for it. */
void admit_connection(struct gateway *gateway, const struct gateway_request *request, int fd);

/* Reports a GATEWAY_LOOKUP or a GATEWAY_DATAGRAM. */
void admit_notice(const struct gateway *gateway, const struct gateway_request *request);

/* Reports the connections that are still open. It keeps the lock, so that these events are
 * the last; the process must end next. */
void admit_stop(struct gateway *gateway);
