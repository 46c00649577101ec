#include "broker/cell_outputs.h"

#include <string.h>

#define MAX_REASON 200

static struct buffer *begin_part(struct results *results, uint32_t kind)
{
    if (kind == PART_VALUE || kind == PART_FIGURE) {
        results->items =
            must(reallocarray(results->items, results->count + 1, sizeof *results->items));
        results->items[results->count] = (struct cell_result){.is_figure = kind == PART_FIGURE};
        return &results->items[results->count++].text;
    }
    results->ready |= kind == PART_READY;
    if (kind == PART_FRESH && !results->fresh) {
        results->fresh = true;
        return &results->fresh_reason;
    }
    struct cell_result *last = results->count ? &results->items[results->count - 1] : NULL;
    if (last && kind == PART_PNG)
        return &last->png;
    return last && kind == PART_HTML && results->keep_html ? &last->html : NULL;
}

bool results_hear(struct results *results, const struct packet *packet)
{
    const struct message *message = &packet->message;
    if (results->ended)
        return false;
    if (message->type == MESSAGE_PARTS_END) {
        if (message->parts_end.torn && results->filling)
            buffer_free(results->filling);
        results->cut_short = message->parts_end.cut_short;
        results->ended = true;
        return true;
    }
    results->parts += message->part.begins != 0;
    results->bytes += packet->size;
    if (message->type != MESSAGE_PART || results->parts > RESULTS_MAX_PARTS ||
        results->bytes > RESULTS_MAX_BYTES)
        return false;
    if (message->part.begins)
        results->filling = begin_part(results, message->part.kind);
    if (results->filling)
        buffer_append(results->filling, packet->data, packet->size);
    results->fresh_reason.size = MIN(results->fresh_reason.size, MAX_REASON);
    return true;
}

bool result_has_png(const struct cell_result *result)
{
    static const char signature[] = {'\x89', 'P', 'N', 'G', '\r', '\n', '\x1a', '\n'};
    return result->png.size >= sizeof signature &&
           memcmp(buffer_data(&result->png), signature, sizeof signature) == 0;
}

void results_free(struct results *results)
{
    for (size_t i = 0; i < results->count; i++) {
        buffer_free(&results->items[i].text);
        buffer_free(&results->items[i].html);
        buffer_free(&results->items[i].png);
    }
    free(results->items);
    buffer_free(&results->fresh_reason);
    *results = (struct results){0};
}
