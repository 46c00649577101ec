/* Forwards the records of the kernel's witness to the host. If the kernel has no witness, nothing
 * is sent, and the host treats the evidence as incomplete. */
#pragma once

#include "proto/link.h"

struct witness {
    struct link *link;
    struct watch records;
};

/* Call it before any channel is opened: the loop then passes a record on ahead of the output
 * that followed it. */
bool witness_open(struct witness *witness, struct loop *loop, struct error *error);

/* Sends all that has been seen so far. */
void witness_drain(struct witness *witness);

/* Call it before each round of the loop. While the host is behind, the task has to wait. */
void witness_tick(struct witness *witness);
