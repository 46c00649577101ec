/* Applies the policy to the head of each request and reply. */
#pragma once

#include "gateway/connection.h"
#include "gateway/http/http.h"
#include "gateway/http/scrub.h"

/* Appends to `head` what the server should receive, or denies the connection and returns false. If
 * the host has a secret, it also prepares `scrubber` for the reply. */
bool inspect_request(struct connection *connection, struct http *request, struct scrubber *scrubber,
                     struct buffer *head);

/* Returns why the reply cannot be forwarded, or NULL if it can. It may drop some of the reply's
 * headers. */
const char *inspect_reply(const struct connection *connection, const struct http *request,
                          struct http *reply);
