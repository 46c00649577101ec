#include "audit/lines.h"

#include <string.h>

#include "base/file/io.h"

#define CHUNK (16 * KIB)
#define SHORT_LINE (2 * KIB)

static bool read_more(struct lines *lines)
{
    struct buffer *ahead = &lines->ahead;
    if (ahead->size >= LINES_MAX_SIZE) {
        lines->failure = EMSGSIZE;
        return false;
    }
    ssize_t size =
        pread(lines->fd, buffer_reserve(ahead, CHUNK), CHUNK, (off_t)(lines->offset + ahead->size));
    if (size < 0)
        lines->failure = errno;
    else
        ahead->size += (size_t)size;
    return size > 0;
}

bool lines_next(struct lines *lines)
{
    struct buffer *ahead = &lines->ahead;
    json_decref(lines->event);
    lines->event = NULL;
    if (lines->text)
        buffer_consume(ahead, lines->size + 1);
    lines->text = NULL;

    const char *end;
    for (size_t seen = 0; !(end = memchr(buffer_data(ahead) + seen, '\n', ahead->size - seen));) {
        seen = ahead->size;
        if (!read_more(lines))
            return false;
    }
    lines->text = buffer_data(ahead);
    lines->size = (size_t)(end - lines->text);
    lines->offset += lines->size + 1;
    lines->number++;
    if (lines->filter && !memmem(lines->text, lines->size, lines->filter, strlen(lines->filter)))
        return true;
    json_auto_t *value = json_parse(lines->text, lines->size, JSON_ALLOW_NUL, NULL);
    lines->event = json_is_object(value) ? json_incref(value) : NULL;
    return true;
}

bool lines_last(struct lines *lines)
{
    char tail[2 * SHORT_LINE]; /* room for a whole line and a torn one */
    uint64_t file_size = 0;
    lines_free(lines);
    bool readable = io_size(lines->fd, &file_size);
    size_t size = MIN(file_size, sizeof tail);
    if (!readable || !io_read_at(lines->fd, tail, size, file_size - size)) {
        lines->failure = errno;
        return false;
    }
    const char *end = memrchr(tail, '\n', size);
    const char *before = end ? memrchr(tail, '\n', (size_t)(end - tail)) : NULL;
    if (!before && size < file_size) {
        lines->failure = EMSGSIZE;
        return false;
    }
    lines->offset = before ? file_size - size + (uint64_t)(before + 1 - tail) : 0;
    return lines_next(lines);
}

void lines_free(struct lines *lines)
{
    json_decref(lines->event);
    buffer_free(&lines->ahead);
    *lines = (struct lines){lines->fd};
}

/* Moves the window so that it ends with the bytes that are still unread. If they fill it, they are
 * the end of a line that is too long, and are dropped. */
static bool read_earlier(struct reverse_lines *lines)
{
    uint64_t end = lines->start + (lines->unread < sizeof lines->window ? lines->unread : 0);
    lines->unread = MIN(end, sizeof lines->window);
    lines->start = end - lines->unread;
    if (!io_read_at(lines->fd, lines->window, lines->unread, lines->start))
        lines->failure = errno;
    return !lines->failure;
}

bool reverse_lines_next(struct reverse_lines *lines)
{
    while (lines->start > 0 || lines->unread > 0) {
        const char *end = lines->window + lines->unread;
        const char *before = lines->unread ? memrchr(lines->window, '\n', lines->unread - 1) : NULL;
        if (!before && lines->start > 0) {
            if (!read_earlier(lines))
                return false;
            continue;
        }
        lines->text = before ? before + 1 : lines->window;
        lines->size = (size_t)(end - 1 - lines->text);
        lines->unread = (size_t)(lines->text - lines->window);
        if (end[-1] == '\n')
            return true;
    }
    return false;
}
