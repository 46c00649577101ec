#include "mcp/plain_text.h"

#include <string.h>

#include "base/utf8.h"

#define ESCAPE '\x1b'
#define DELETE '\x7f'
#define MAX_LINE (64 * KIB) /* what is longer is no frame, and is passed on in pieces */

/* Follows ECMA-48. A line end also ends a sequence, so that a stray ESC hides little. */
static enum escape_state follow_escape(enum escape_state state, uint8_t byte)
{
    if (byte == ESCAPE)
        return ESCAPE_BEGUN;
    if (byte == '\n' || byte == '\a')
        return ESCAPE_NONE;
    switch (state) {
    case ESCAPE_BEGUN:
        return byte == '['                     ? ESCAPE_SEQUENCE
               : byte && strchr("]PX^_", byte) ? ESCAPE_STRING
               : byte < '0'                    ? ESCAPE_BEGUN
                                               : ESCAPE_NONE;
    case ESCAPE_SEQUENCE:
        return byte < '@' ? ESCAPE_SEQUENCE : ESCAPE_NONE;
    default:
        return state;
    }
}

static void flush(struct plain_text *text, struct excerpt *out)
{
    excerpt_add(out, buffer_data(&text->line), text->line.size);
    text->line.size = 0;
}

static void erase_character(struct buffer *line)
{
    while (line->size > 0 && utf8_continues(buffer_data(line)[--line->size]))
        continue;
}

void plain_text_add(struct plain_text *text, const char *data, size_t size, struct excerpt *out)
{
    for (const char *at = data; at < data + size; at++) {
        uint8_t byte = (uint8_t)*at;
        bool is_escaped = text->escape != ESCAPE_NONE && byte != '\n';
        text->escape = follow_escape(text->escape, byte);
        if (is_escaped)
            continue;
        if (byte == '\r') {
            text->has_returned = true;
        } else if (byte == '\b') {
            erase_character(&text->line);
        } else if ((byte >= ' ' && byte != DELETE) || byte == '\t' || byte == '\n') {
            if (text->has_returned && byte != '\n')
                text->line.size = 0;
            text->has_returned = false;
            buffer_append(&text->line, at, 1);
            if (byte == '\n' || text->line.size == MAX_LINE)
                flush(text, out);
        }
    }
}

void plain_text_end(struct plain_text *text, struct excerpt *out)
{
    flush(text, out);
    buffer_free(&text->line);
    *text = (struct plain_text){0};
}
