/* Admission control, on the main thread. It decides on each of the worker's requests before any
 * name is resolved, and starts a thread for each connection that it grants. */
#pragma once

#include "gateway/gateway.h"

/* Decides on a GATEWAY_CONNECT, and takes over `fd`, the socket that came with it. `fd` is negative
 * if this process had no descriptor free to receive it. */
void admit_connection(struct gateway *gateway, const struct gateway_request *request, int fd);

/* Sends the event for a GATEWAY_LOOKUP or a GATEWAY_DATAGRAM. Neither needs an answer. */
void admit_report(const struct gateway *gateway, const struct gateway_request *request);

/* Reports the connections that are still open. It returns with the gateway's lock held, so that no
 * thread can send a later event. The process must exit next. */
void admit_stop(struct gateway *gateway);

/* Call it when the scope has changed. Cuts and reports the connections that it does not permit. */
void admit_review(struct gateway *gateway);
