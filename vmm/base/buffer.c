#include "base/buffer.h"

#include <string.h>

char *buffer_reserve(struct buffer *buffer, size_t size)
{
    if (buffer->memory && size <= buffer->capacity - buffer->start - buffer->size)
        return buffer->memory + buffer->start + buffer->size;

    if (buffer->memory && buffer->start > 0)
        memmove(buffer->memory, buffer->memory + buffer->start, buffer->size);
    buffer->start = 0;
    /* Leaving as much space free as is queued keeps the total cost of moving bytes linear. */
    size_t wanted = MAX(2 * buffer->size + size, 1);
    if (!buffer->memory || wanted > buffer->capacity) {
        buffer->memory = must(realloc(buffer->memory, wanted));
        buffer->capacity = wanted;
    }
    return buffer->memory + buffer->size;
}

void buffer_append(struct buffer *buffer, const void *data, size_t size)
{
    if (size > 0)
        memcpy(buffer_reserve(buffer, size), data, size);
    buffer->size += size;
}

void buffer_consume(struct buffer *buffer, size_t size)
{
    buffer->size -= size;
    buffer->start = buffer->size ? buffer->start + size : 0;
}

void buffer_move(struct buffer *from, struct buffer *to)
{
    if (to->size > 0) {
        buffer_append(to, buffer_data(from), from->size);
        buffer_consume(from, from->size);
    } else if (from->size > 0) {
        struct buffer empty = *to;
        *to = *from;
        *from = empty;
    }
}

bool buffer_read_file(struct buffer *buffer, int fd, size_t limit)
{
    for (size_t total = 0; total <= limit;) {
        ssize_t size = read(fd, buffer_reserve(buffer, 16 * KIB), 16 * KIB);
        if (size <= 0)
            return size == 0;
        buffer->size += (size_t)size;
        total += (size_t)size;
    }
    errno = EFBIG;
    return false;
}

void buffer_free(struct buffer *buffer)
{
    free(buffer->memory);
    *buffer = (struct buffer){0};
}
