#include "base/file/sparse.h"

#include <string.h>

#include "base/file/io.h"

#define UNIT (4 * KIB)
#define CHUNK (256 * KIB)

static bool is_zero(const char *data, size_t size)
{
    return !*data && memcmp(data, data + 1, size - 1) == 0;
}

bool sparse_walk(int fd, uint64_t size,
                 bool (*visit)(void *owner, uint64_t offset, const char *data, size_t size),
                 void *owner)
{
    autofree char *chunk = must(malloc(CHUNK));
    off_t at = 0;
    while ((at = lseek(fd, at, SEEK_DATA)) >= 0 && (uint64_t)at < size) {
        uint64_t start = (uint64_t)at & ~(UNIT - 1);
        size_t length = MIN(CHUNK, size - start);
        if (!io_read_at(fd, chunk, length, start))
            return false;
        for (size_t end = 0; end < length; end += UNIT) {
            size_t first = end;
            while (end < length && !is_zero(chunk + end, MIN(UNIT, length - end)))
                end = MIN(end + UNIT, length);
            if (end > first && !visit(owner, start + first, chunk + first, end - first))
                return false;
        }
        at = (off_t)(start + length);
    }
    return at >= 0 || errno == ENXIO;
}

struct copy {
    int fd;
    uint64_t room;
};

static bool write_run(void *owner, uint64_t offset, const char *data, size_t size)
{
    struct copy *copy = owner;
    errno = EMSGSIZE;
    if (size > copy->room)
        return false;
    copy->room -= size;
    return io_write_at(copy->fd, data, size, offset);
}

bool sparse_copy_within(int from, int to, uint64_t room)
{
    uint64_t size, present;
    return io_size(from, &size) && sparse_walk(from, size, write_run, &(struct copy){to, room}) &&
           io_size(to, &present) && (present >= size || ftruncate(to, (off_t)size) == 0);
}
