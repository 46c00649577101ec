#include "mcp/excerpt.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/utf8.h"

#define MAX_NOTE 80

void excerpt_add(struct excerpt *excerpt, const char *data, size_t size)
{
    size_t kept = MIN(size, excerpt->limit);
    struct buffer *tail = &excerpt->tail;
    excerpt->size += size;
    buffer_append(&excerpt->head, data, MIN(size, excerpt->limit - excerpt->head.size));
    buffer_append(tail, data + size - kept, kept);
    buffer_consume(tail, tail->size - MIN(tail->size, excerpt->limit));
}

bool excerpt_write(const struct excerpt *excerpt, size_t budget, struct buffer *out)
{
    const char *head = buffer_data(&excerpt->head);
    if (excerpt->size <= budget) {
        buffer_append(out, head, excerpt->head.size);
        return false;
    }
    const char *end = buffer_data(&excerpt->tail) + excerpt->tail.size;
    size_t first = utf8_whole(head, budget / 2), last = budget / 2;
    for (size_t i = 0; i < 3 && last > 0 && utf8_continues(*(end - last)); i++)
        last--;
    buffer_append(out, head, first);
    out->size += (size_t)snprintf(buffer_reserve(out, MAX_NOTE), MAX_NOTE,
                                  "\n[... %" PRIu64 " of %" PRIu64 " bytes left out ...]\n",
                                  excerpt->size - first - last, excerpt->size);
    buffer_append(out, end - last, last);
    return true;
}

void excerpt_free(struct excerpt *excerpt)
{
    buffer_free(&excerpt->head);
    buffer_free(&excerpt->tail);
}
