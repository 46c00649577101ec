/* Receives the guest's calls of tools, and passes each to the broker once it is whole. */
#pragma once

#include "proto/link.h"

/* The broker holds each reply until the guest has read it, and must never find the worker's socket
 * full. So it has only this many calls at a time, and the others wait here. */
#define CALLS_AT_ONCE 16

struct calls {
    struct link *link;
    size_t held;          /* bytes, of all the calls that are arriving */
    size_t unanswered;    /* calls that have begun and have no reply yet */
    struct call *waiting; /* complete calls, the oldest first */
    struct {
        uint32_t operation; /* 0 if the slot is free */
        bool answered;
    } slots[CALLS_AT_ONCE];
};

void calls_receive(struct calls *calls, uint32_t operation);

/* Sends the broker's reply, and owns `fd`. */
void calls_reply(struct calls *calls, uint32_t operation, int fd);

/* Passes on the calls for which there is room. Call it before each round of the loop. */
void calls_tick(struct calls *calls);
