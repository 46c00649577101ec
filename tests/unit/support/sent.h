/* A send_to_broker() that keeps the messages that the worker would have sent. */
#pragma once

#include "base/buffer.h"
#include "worker/send.h"

struct sent_message {
    struct message message;
    char *data; /* terminated */
    size_t size;
};

size_t sent_count(void);
const struct sent_message *sent_at(size_t index);
void sent_forget(void);
