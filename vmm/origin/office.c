#include "origin/office.h"

#include <expat.h>
#include <string.h>

/* Excel's limits. A place beyond them is ignored, or a few bytes could make megabytes of text. */
#define MAX_ROWS 1048576
#define MAX_COLUMNS 16384

struct conversion {
    struct buffer *out;
    struct shared_strings *new_strings;
    /* Of a sheet. */
    const struct shared_strings *strings;
    size_t row, column; /* where `out` ends, from 0 */
    size_t next_row, next_column;
    bool is_shared;
    struct buffer cell;
};

static void append(struct buffer *out, const char *data, size_t size)
{
    buffer_append(out, data, MIN(size, MEMBER_MAX_SIZE - out->size));
}

/* Writers differ in the prefixes that they give to namespaces. */
static bool is_named(const char *element, const char *name)
{
    const char *colon = strchr(element, ':');
    return strcmp(colon ? colon + 1 : element, name) == 0;
}

static const char *find_attribute(const char **attributes, const char *name)
{
    for (; *attributes; attributes += 2)
        if (strcmp(attributes[0], name) == 0)
            return attributes[1];
    return "";
}

/* Expat bounds the expansion of entities, and loads none from outside. */
static void convert(struct span xml, struct conversion *conversion,
                    XML_StartElementHandler on_start, XML_EndElementHandler on_end,
                    XML_CharacterDataHandler on_text)
{
    XML_Parser parser = must(XML_ParserCreate(NULL));
    XML_SetUserData(parser, conversion);
    XML_SetElementHandler(parser, on_start, on_end);
    XML_SetCharacterDataHandler(parser, on_text);
    XML_Parse(parser, xml.data, (int)xml.size, true);
    XML_ParserFree(parser);
}

static void on_text(void *owner, const char *data, int size)
{
    append(((struct conversion *)owner)->out, data, (size_t)size);
}

static void end_string(void *owner, const char *element)
{
    struct shared_strings *strings = ((struct conversion *)owner)->new_strings;
    if (is_named(element, "si"))
        append(&strings->ends, (const char *)&strings->text.size, sizeof(size_t));
}

void office_read_strings(struct span xml, struct shared_strings *strings)
{
    convert(xml, &(struct conversion){&strings->text, strings}, NULL, end_string, on_text);
}

void office_free_strings(struct shared_strings *strings)
{
    buffer_free(&strings->text);
    buffer_free(&strings->ends);
}

static struct span find_string(const struct shared_strings *strings, size_t index)
{
    const size_t *ends = (const void *)buffer_data(&strings->ends);
    return index < strings->ends.size / sizeof *ends
               ? span_between(span_of(&strings->text), index ? ends[index - 1] : 0, ends[index])
               : (struct span){""};
}

/* Empty rows and cells are left out of a sheet, so the others say where they are. */
static void begin_in_sheet(void *owner, const char *element, const char **attributes)
{
    struct conversion *sheet = owner;
    const char *place = find_attribute(attributes, "r");
    if (is_named(element, "row")) {
        size_t row = strtoul(place, NULL, 10) - 1;
        row = row < MAX_ROWS ? MAX(row, sheet->next_row) : sheet->next_row;
        for (; sheet->row < row && sheet->out->size < MEMBER_MAX_SIZE; sheet->row++)
            append(sheet->out, "\n", 1);
        sheet->next_row = sheet->row + 1;
        sheet->column = sheet->next_column = 0;
    } else if (is_named(element, "c")) {
        size_t number = 0;
        for (; *place >= 'A' && *place <= 'Z'; place++)
            number = 26 * number + (size_t)(*place - 'A' + 1);
        size_t column = MAX(number - 1 < MAX_COLUMNS ? number - 1 : 0, sheet->next_column);
        for (; sheet->column < column && sheet->out->size < MEMBER_MAX_SIZE; sheet->column++)
            append(sheet->out, ",", 1);
        sheet->next_column = sheet->column + 1;
        sheet->is_shared = strcmp(find_attribute(attributes, "t"), "s") == 0;
        sheet->cell.size = 0;
    }
}

static void on_cell_text(void *owner, const char *data, int size)
{
    append(&((struct conversion *)owner)->cell, data, (size_t)size);
}

static void end_in_sheet(void *owner, const char *element)
{
    struct conversion *sheet = owner;
    struct buffer *out = sheet->out;
    if (is_named(element, "f")) /* a formula, which its value follows */
        append(&sheet->cell, " ", 1);
    if (!is_named(element, "c"))
        return;
    buffer_append(&sheet->cell, "", 1);
    struct span text = {buffer_data(&sheet->cell), --sheet->cell.size};
    if (sheet->is_shared)
        text = find_string(sheet->strings, strtoul(text.data, NULL, 10));
    append(out, "\"", 1);
    size_t start = out->size;
    append(out, text.data, text.size);
    for (char *at = buffer_data(out) + start; at < buffer_data(out) + out->size; at++)
        *at = (char)(*at == '"' ? '\'' : *at == '\n' ? ' ' : *at);
    append(out, "\"", 1);
}

void office_read_sheet(struct span xml, const struct shared_strings *strings, struct buffer *out)
{
    struct conversion sheet = {out, .strings = strings};
    convert(xml, &sheet, begin_in_sheet, end_in_sheet, on_cell_text);
    buffer_free(&sheet.cell);
}

static void end_in_paragraphs(void *owner, const char *element)
{
    if (is_named(element, "p"))
        on_text(owner, "\n", 1);
    else if (is_named(element, "br") || is_named(element, "tab"))
        on_text(owner, " ", 1);
}

void office_read_paragraphs(struct span xml, struct buffer *out)
{
    convert(xml, &(struct conversion){out}, NULL, end_in_paragraphs, on_text);
}
