/* Receives the guest's calls of tools, and passes each to the broker once it is whole. */
#pragma once

#include "wire/link.h"

struct calls {
    struct link *link;
    size_t held;       /* bytes, of all the calls that are arriving */
    size_t unanswered; /* calls that the broker has, or is about to */
};

void calls_receive(struct calls *calls, uint32_t operation);

/* Sends the broker's reply, and owns `fd`. */
void calls_reply(struct calls *calls, uint32_t operation, int fd);
