/* Decodes what a guest's server answers on a connection of "mvbox serve", so that the server itself
 * parses nothing of a guest's. It writes the messages that proto/broker.h lists for "connect". The
 * connection carries one exchange of HTTP/1 (RFC 9112), after which it may be upgraded. */
#pragma once

#include "proto/worker.h"
#include "worker/relay.h"

#define HTTP_REPLY_MAX_HEAD (32 * KIB)
#define HTTP_REPLY_MAX_HEADERS 200

/* Returns the decoder's state, to be freed. `kind` is not DIAL_RAW. */
struct http_reply *http_reply_new(enum dial_kind kind);

relay_decoder http_reply_decode;
