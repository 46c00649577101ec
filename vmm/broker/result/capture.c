#include "broker/result/capture.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/utf8.h"
#include "broker/jobs/cell.h"

void capture_add_output(struct capture *capture, unsigned stream, const char *data, size_t size)
{
    struct buffer *head = &capture->copies[stream - STREAM_STDOUT];
    struct clipping *clipping = &capture->clippings[stream - STREAM_STDOUT];
    struct buffer *tail = &clipping->tail;
    size_t taken = MIN(size, capture->clip / 2 - head->size);
    clipping->size += size;
    buffer_append(head, data, taken);
    buffer_append(tail, data + taken, size - taken);
    buffer_consume(tail, tail->size - MIN(tail->size, capture->clip - head->size));
}

/* Cuts the head and the tail between characters, and puts a note after the head. */
static void note_gap(struct buffer *head, struct clipping *clipping)
{
    struct buffer *tail = &clipping->tail;
    char note[64];
    head->size = utf8_whole(buffer_data(head), head->size);
    for (int i = 0; i < 3 && tail->size > 0 && utf8_continues(*buffer_data(tail)); i++)
        buffer_consume(tail, 1);
    int size = snprintf(note, sizeof note, "\n[... %" PRIu64 " bytes clipped ...]\n",
                        clipping->size - head->size - tail->size);
    clipping->head_size = head->size;
    buffer_append(head, note, (size_t)size);
}

void capture_end(struct capture *capture)
{
    for (size_t i = 0; i < COUNT(capture->copies); i++) {
        struct clipping *clipping = &capture->clippings[i];
        if (clipping->size > capture->clip) {
            note_gap(&capture->copies[i], clipping);
            clipping->tail_size = clipping->tail.size;
            capture->truncated = true;
        }
        buffer_move(&clipping->tail, &capture->copies[i]);
    }
}

size_t capture_locate(const struct capture *capture, unsigned stream, uint64_t position)
{
    const struct clipping *clipping = &capture->clippings[stream - STREAM_STDOUT];
    size_t size = capture->copies[stream - STREAM_STDOUT].size;
    if (clipping->size <= capture->clip || position <= clipping->head_size)
        return MIN(position, size);
    uint64_t later = clipping->size - MIN(position, clipping->size);
    return size - MIN(size, MIN(later, clipping->tail_size));
}

void capture_add_result(struct capture *capture, struct cell_result *result)
{
    capture->results =
        must(reallocarray(capture->results, capture->result_count + 1, sizeof *result));
    capture->results[capture->result_count++] = *result;
    memset(result->forms, 0, sizeof result->forms);
}

void capture_format_values(const struct capture *capture, struct buffer *text)
{
    for (size_t i = 0; i < capture->result_count; i++) {
        const struct buffer *value = &capture->results[i].forms[FORM_TEXT];
        if (capture->results[i].is_figure)
            continue;
        buffer_append(text, buffer_data(value), value->size);
        buffer_append(text, "\n", 1);
    }
}

void capture_drop_results(struct capture *capture)
{
    while (capture->result_count > 0)
        cell_result_free(&capture->results[--capture->result_count]);
    json_decref(capture->exception);
    json_decref(capture->dropped_files);
    capture->exception = capture->dropped_files = NULL;
}

void capture_free(struct capture *capture)
{
    capture_drop_results(capture);
    free(capture->results);
    json_decref(capture->fresh_reason);
    for (size_t i = 0; i < COUNT(capture->copies); i++) {
        buffer_free(&capture->copies[i]);
        buffer_free(&capture->clippings[i].tail);
    }
    *capture = (struct capture){0};
}
