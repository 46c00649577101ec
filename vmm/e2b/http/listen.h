/* The server's listening socket. */
#pragma once

#include "base/error.h"

struct place {
    char text[80]; /* as in a URL, with the port that it got */
    bool is_loopback;
};

/* `address` is HOST:PORT, [HOST]:PORT, or a port on loopback. -1 with an error.
 * Unless it `binds`, the address is only checked, and the socket takes no connection. */
int listen_open(const char *address, bool binds, struct place *place, struct error *error);
