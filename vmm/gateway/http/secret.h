/* Handles the placeholders in what the guest sends. A placeholder is swapped for its secret's value
 * on the way to the host that the secret is bound to, and is blocked on the way to any other. A
 * function that returns false has denied the connection. */
#pragma once

#include "gateway/connection.h"
#include "gateway/http/http.h"
#include "gateway/http/scrub.h"

/* These search for a placeholder that is bound to another host: in the target's name, in the head
 * of a request, and in the next piece of a body or of a plain stream. The last two also search for
 * decoys. */
bool secret_check_host(struct connection *connection);
bool secret_check_head(struct connection *connection, const struct http *request);
bool secret_check_stream(struct connection *connection, const char *data, size_t size);

/* Call it only once the server has been verified. Refuses any credential that is not a placeholder,
 * puts the secrets' values into the headers, reports each secret that the request for `path` uses,
 * and prepares `scrubber` to mask their echoes. */
bool secret_swap(struct connection *connection, struct http *request, const char *path,
                 struct scrubber *scrubber);
