/* Placeholders in what the guest sends: swapped for their values on the way to the host that
 * they are bound to, and stopped on the way to any other. Each function denies the connection
 * when it returns false. */
#pragma once

#include "gateway/connection.h"
#include "gateway/http/http.h"
#include "gateway/http/scrub.h"

/* These look for a placeholder that is bound elsewhere: in the name of the target, and, as for
 * a decoy, in the head of a request and in the next piece of a body or of a plain stream. */
bool secret_check_host(struct connection *connection);
bool secret_check_head(struct connection *connection, const struct http *request);
bool secret_check_stream(struct connection *connection, const char *data, size_t size);

/* For a bound host whose server has been verified. Refuses credentials other than
 * placeholders, puts the values in the headers, and sets `scrubber` to look for their echoes. */
bool secret_swap(struct connection *connection, struct http *request, struct scrubber *scrubber);
