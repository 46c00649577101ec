#include "origin/table.h"

#include <string.h>

#include "base/utf8.h"

#define MAX_HEADING 40

struct reader {
    struct span text;
    char delimiter;
    size_t next;        /* where the next cell begins */
    size_t row, column; /* of that cell, from 0 */
};

static char guess_delimiter(struct span text)
{
    size_t counts[UINT8_MAX + 1] = {0};
    uint8_t best = ',';
    for (size_t i = 0; i < text.size && text.data[i] != '\n'; i++)
        counts[(uint8_t)text.data[i]]++;
    for (const uint8_t *other = (const uint8_t *)";\t|"; *other; other++)
        best = counts[*other] > counts[best] ? *other : best;
    return (char)best;
}

/* At the end of the text, `next` moves beyond it. */
static struct span read_cell(struct reader *reader)
{
    const char *text = reader->text.data;
    size_t size = reader->text.size, start = reader->next, end = start;
    bool has_quotes = start < size && text[start] == '"', is_quoted = false;
    for (; end < size && (is_quoted || (text[end] != reader->delimiter && text[end] != '\n'));
         end++)
        is_quoted ^= has_quotes && text[end] == '"';
    bool ends_row = end == size || text[end] == '\n';
    reader->next = end + 1;
    reader->row += ends_row;
    reader->column = ends_row ? 0 : reader->column + 1;
    end -= end > start && text[end - 1] == '\r';
    start += has_quotes;
    end -= has_quotes && end > start && text[end - 1] == '"';
    return span_between(reader->text, start, end);
}

/* Reads to the end of the current row, and returns how many cells that had. */
static size_t finish_row(struct reader *reader, size_t column)
{
    for (; reader->column > 0; read_cell(reader))
        column = reader->column;
    return column + 1;
}

json_t *table_locate(struct span text, size_t position, char delimiter, bool is_table,
                     struct span *cell)
{
    const struct reader start = {text, (char)(delimiter ?: guess_delimiter(text))};
    struct reader reader = start, header = start, place;
    do {
        place = reader;
        *cell = read_cell(&reader);
    } while (reader.next <= position);

    struct span heading = {""};
    size_t headings = 0;
    for (; header.row == 0; headings++) {
        struct span each = read_cell(&header);
        heading = headings == place.column && place.row > 0 ? each : heading;
    }
    if (!is_table && (headings < 2 || !place.row || finish_row(&reader, place.column) != headings))
        return NULL;

    char letters[16] = "", *first = letters + sizeof letters - 1;
    for (size_t rest = place.column + 1; rest > 0; rest = (rest - 1) / 26)
        *--first = (char)('A' + (rest - 1) % 26);
    return must(json_pack(
        "{s:I, s:o, s:o}", "row", (json_int_t)place.row + 1, "column",
        heading.size
            ? json_bytes(heading.data, utf8_whole(heading.data, MIN(heading.size, MAX_HEADING)))
            : json_string(first),
        "reference", json_sprintf("%s%zu", first, place.row + 1)));
}
