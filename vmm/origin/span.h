/* Some bytes that another owns. */
#pragma once

#include "base/buffer.h"

struct span {
    const char *data;
    size_t size;
};

static inline struct span span_of(const struct buffer *buffer)
{
    return (struct span){buffer_data(buffer), buffer->size};
}

static inline struct span span_between(struct span whole, size_t start, size_t end)
{
    return (struct span){whole.data + start, end - start};
}
