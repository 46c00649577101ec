/* Passes the guest's lookups and connections to the gateway, which decides on them. */
#pragma once

#include "proto/link.h"

struct egress {
    struct link *link;
    struct watch gateway;
    struct dialling {
        uint32_t operation;
        int fd;
    } dialling[GUEST_MAX_OPERATIONS]; /* connections that await the gateway's answer */
    size_t count;
};

void egress_open(struct egress *egress, struct link *link, struct loop *loop);

/* Takes a FRAME_LOOKUP, FRAME_DATAGRAM or FRAME_CONNECT. The caller has checked that its
 * number is new, and that there is room for another. */
bool egress_forward(struct egress *egress, const struct frame *frame,
                    const struct frame_target *target, struct error *error);
