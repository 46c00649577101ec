/* Requests for a port of a sandbox: HTTP, WebSocket and plain TCP. */
#pragma once

#include "e2b/request.h"

/* What a name of the form PORT-ID.DOMAIN says. The SDKs' getHost() makes such names. */
struct port_host {
    char port[6], id[33];
};

/* False unless the server has a domain, and the request's Host is such a name in it. */
bool ports_parse_host(const struct request *request, struct port_host *host);

/* The request's `argument` is the port. */
request_handler ports_forward;

/* For a request that has a `tunnel`: decides what to wait for, and closes one that is over. */
void tunnel_advance(struct request *request);
