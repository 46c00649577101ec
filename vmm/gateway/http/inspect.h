/* What the policy says to the head of each request and reply. */
#pragma once

#include "gateway/connection.h"
#include "gateway/http/http.h"
#include "gateway/http/scrub.h"

/* Denies the connection, or appends to `head` what the server should get. If that holds a
 * secret, `scrubber` is then ready for the reply. */
bool inspect_request(struct connection *connection, struct http *request, struct scrubber *scrubber,
                     struct buffer *head);

/* Returns why the reply cannot be passed on, or NULL. It may lose headers. */
const char *inspect_reply(const struct connection *connection, const struct http *request,
                          struct http *reply);
