/* The values of --publish: which of the guest's ports can be reached, and from where. */
#pragma once

#include <netinet/in.h>

#include "base/error.h"

#define MAX_PUBLICATIONS 64

union socket_address {
    struct sockaddr any;
    struct sockaddr_in ipv4;
    struct sockaddr_in6 ipv6;
};

/* [ADDRESS:]HOST:GUEST, PORT, or FIRST-LAST. */
struct publication {
    union socket_address host; /* by default, the port `first` on loopback */
    uint16_t first, last;      /* the guest's ports */
};

bool publication_parse(const char *text, struct publication *publication, struct error *error);
