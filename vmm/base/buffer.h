/* A queue of bytes that grows. Its owner bounds it. A zeroed buffer is empty. */
#pragma once

#include "base/util.h"

struct buffer {
    char *memory;
    size_t start; /* the first byte that is still queued */
    size_t size;  /* how many are queued */
    size_t capacity;
};

static inline char *buffer_data(const struct buffer *buffer)
{
    return buffer->memory ? buffer->memory + buffer->start : "";
}

/* Returns room for `size` more bytes. Add to buffer->size what was put there. */
char *buffer_reserve(struct buffer *buffer, size_t size);
void buffer_append(struct buffer *buffer, const void *data, size_t size);
void buffer_consume(struct buffer *buffer, size_t size);

/* Appends all of `from`, and leaves it empty. Copies nothing if `to` was empty. */
void buffer_move(struct buffer *from, struct buffer *to);

/* Appends the rest of a file. False with errno set: EFBIG if it has more than `limit` bytes. */
bool buffer_read_file(struct buffer *buffer, int fd, size_t limit);

void buffer_free(struct buffer *buffer);
#define autobuffer __attribute__((cleanup(buffer_free)))
