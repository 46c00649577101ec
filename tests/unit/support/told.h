/* A tell() that keeps what the worker would have told the broker. */
#pragma once

#include "base/buffer.h"
#include "worker/tell.h"

struct told {
    struct message message;
    char *data; /* terminated */
    size_t size;
};

size_t told_count(void);
const struct told *told_at(size_t index);
void told_forget(void);
