#include "origin/table.h"

#include <string.h>

#include "base/utf8.h"

#define MAX_HEADING 40
#define FIRST_ROWS 20 /* which decide the delimiter, and hold the headings */

struct reader {
    struct span text;
    char delimiter;
    size_t next;        /* where the next cell begins */
    size_t row, column; /* of that cell, from 0 */
};

/* The one that the most of the first lines have. Commas also stand in titles and in numbers, so
 * they lose a tie. */
static char guess_delimiter(struct span text)
{
    char best = ',';
    size_t most = 1;
    for (const char *delimiter = ",|\t;"; *delimiter; delimiter++) {
        size_t lines = 0, count = 0;
        bool has_it = false;
        for (size_t i = 0; i < text.size && lines < FIRST_ROWS; i++) {
            count += !has_it && text.data[i] == *delimiter;
            has_it = text.data[i] != '\n' && (has_it || text.data[i] == *delimiter);
            lines += text.data[i] == '\n';
        }
        if (count >= most) {
            most = count;
            best = *delimiter;
        }
    }
    return best;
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

struct row {
    size_t cells, filled;
    struct span chosen; /* the cell of one column, without spaces around it */
};

/* Reads to the end of the current row. */
static struct row read_row(struct reader *reader, size_t column)
{
    struct row row = {reader->column, .chosen = {""}};
    do {
        struct span cell = read_cell(reader);
        while (cell.size > 0 && cell.data[0] == ' ')
            cell = span_between(cell, 1, cell.size);
        while (cell.size > 0 && cell.data[cell.size - 1] == ' ')
            cell.size--;
        row.filled += cell.size > 0;
        row.chosen = row.cells++ == column ? cell : row.chosen;
    } while (reader->column > 0);
    return row;
}

/* A title or notes may stand above the headings, which are the first row that is about as full as
 * the table is wide. Empty if there is no such row above `place`. */
static struct span find_heading(struct reader reader, const struct reader *place, size_t width)
{
    while (reader.row < MIN(place->row, FIRST_ROWS)) {
        struct row row = read_row(&reader, place->column);
        if (row.cells >= width && 2 * row.filled > width)
            return row.chosen;
    }
    return (struct span){""};
}

json_t *table_locate(struct span text, size_t position, char delimiter, bool is_table,
                     struct span *cell)
{
    const struct reader start = {text, (char)(delimiter ?: guess_delimiter(text))};
    struct reader reader = start, top = start, place;
    do {
        place = reader;
        *cell = read_cell(&reader);
    } while (reader.next <= position);

    reader = place;
    size_t width = read_row(&reader, 0).cells;
    if (!is_table && (width < 2 || !place.row || read_row(&top, 0).cells != width))
        return NULL;
    struct span heading = find_heading(start, &place, width);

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
