#include "origin/document.h"

#include <archive.h>
#include <archive_entry.h>
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>
#include <unistr.h>

#include "origin/office.h"
#include "origin/table.h"

#define MAX_ARCHIVE_DEPTH 2 /* an xlsx file within a zip file */
#define MAX_UNPACKED (256 * MIB)
#define MAX_MEMBER_NAME 200
#define READ_SIZE (64 * KIB)
#define SHARED_STRINGS "xl/sharedStrings.xml"

struct search {
    const struct scanner *scanner;
    struct document *document;
    uint64_t unpacked;
    /* Whether each place was found in XML itself. One in the text that the XML shows is better. */
    bool is_in_markup[ORIGIN_MAX_SUBJECTS];
};

enum form {
    FORM_TEXT,
    FORM_MAYBE_TABLE,
    FORM_TABLE,
    FORM_SHEET,
    FORM_MARKUP,
};

static bool is_like(const char *pattern, const char *name)
{
    return fnmatch(pattern, name, FNM_CASEFOLD | FNM_EXTMATCH) == 0;
}

static bool begins_with(struct span bytes, const char *start)
{
    return bytes.size >= strlen(start) && memcmp(bytes.data, start, strlen(start)) == 0;
}

/* Returns the line that holds `position`, and sets *number to its number. */
static struct span find_line(struct span text, size_t position, size_t *number)
{
    size_t start = 0, end = position;
    *number = 1;
    for (size_t i = 0; i < position; i++) {
        *number += text.data[i] == '\n';
        start = text.data[i] == '\n' ? i + 1 : start;
    }
    while (end < text.size && text.data[end] != '\n' && text.data[end] != '\r')
        end++;
    return span_between(text, start, end);
}

/* Takes over the hit's excerpt. */
static json_t *describe_place(struct span text, const struct hit *hit, enum form form,
                              const char *member)
{
    size_t line;
    struct span around = find_line(text, hit->position, &line), cell_text;
    json_t *cell = form == FORM_TEXT || form == FORM_MARKUP
                       ? NULL
                       : table_locate(text, hit->position, form == FORM_SHEET ? ',' : 0,
                                      form != FORM_MAYBE_TABLE, &cell_text);
    around = cell ? cell_text : around;
    const char *at = MAX(text.data + hit->position, around.data);
    return must(json_pack("{s:o*, s:I, s:o*, s:s*, s:o}", "member",
                          member ? json_text(member) : NULL, "line", (json_int_t)line, "cell", cell,
                          "encoding", hit->encoding, "excerpt",
                          hit->excerpt ?: scan_excerpt(around, (size_t)(at - around.data))));
}

static void search_text(struct search *search, struct span text, enum form form, const char *member)
{
    struct hit hits[ORIGIN_MAX_SUBJECTS] = {0};
    json_t **places = search->document->places;
    scan_text(search->scanner, text, hits);
    for (size_t i = 0; i < search->scanner->count; i++) {
        if (!hits[i].found || (places[i] && (form == FORM_MARKUP || !search->is_in_markup[i]))) {
            json_decref(hits[i].excerpt);
            continue;
        }
        json_decref(places[i]);
        places[i] = describe_place(text, &hits[i], form, member);
        search->is_in_markup[i] = form == FORM_MARKUP;
    }
}

/* Without a byte order mark, a text is taken for UTF-16 if it begins with two letters of ASCII in
 * that form. `out` stays empty if the bytes are no such text. */
static void convert_utf16(struct span bytes, struct buffer *out)
{
    const uint8_t *data = (const uint8_t *)bytes.data;
    bool is_long = bytes.size >= 4;
    bool is_little =
        begins_with(bytes, "\xff\xfe") || (is_long && data[0] && !data[1] && data[2] && !data[3]);
    bool is_big =
        begins_with(bytes, "\xfe\xff") || (is_long && !data[0] && data[1] && !data[2] && data[3]);
    for (size_t at = 0; (is_little || is_big) && at + 1 < bytes.size;) {
        uint16_t units[2];
        size_t count = MIN(COUNT(units), (bytes.size - at) / 2);
        for (size_t i = 0; i < count; i++)
            units[i] = (uint16_t)(data[at + 2 * i + is_big] | data[at + 2 * i + is_little] << 8);
        ucs4_t character;
        at += 2 * (size_t)u16_mbtouc(&character, units, count);
        out->size += (size_t)u8_uctomb((uint8_t *)buffer_reserve(out, 4), character, 4);
    }
}

static void search_plain_file(struct search *search, struct span bytes, const char *name,
                              const char *member)
{
    autobuffer struct buffer converted = {0};
    convert_utf16(bytes, &converted);
    struct span text = converted.size ? span_of(&converted) : bytes;
    if (begins_with(text, "\xef\xbb\xbf"))
        text = span_between(text, 3, text.size);
    autobuffer struct buffer copy = {0};
    if (is_like("*.@(csv|tsv|txt)", name) && !memchr(text.data, '\n', text.size)) {
        /* Excel for the Mac can end its lines with a carriage return alone. */
        buffer_append(&copy, text.data, text.size);
        for (char *at = buffer_data(&copy); at < buffer_data(&copy) + copy.size; at++)
            *at = (char)(*at == '\r' ? '\n' : *at);
        text = span_of(&copy);
    }
    search_text(search, text,
                is_like("*.@(csv|tsv)", name) ? FORM_TABLE
                : strchr(basename(name), '.') ? FORM_TEXT
                                              : FORM_MAYBE_TABLE,
                member);
    /* A binary file may only seem to be UTF-16. */
    if (converted.size)
        search_text(search, bytes, FORM_MARKUP, member);
}

static void search_office_xml(struct search *search, struct span xml,
                              const struct shared_strings *strings, const char *name,
                              const char *member)
{
    autobuffer struct buffer text = {0};
    bool is_sheet = is_like("xl/worksheets/*.xml", name);
    if (is_sheet)
        office_read_sheet(xml, strings, &text);
    else if (!is_like("xl/*", name))
        office_read_paragraphs(xml, &text);
    if (text.size == MEMBER_MAX_SIZE)
        search->document->gap = "too_large";
    search_text(search, span_of(&text), is_sheet ? FORM_SHEET : FORM_TEXT, member);
    search_text(search, xml, FORM_MARKUP, member);
}

static void close_zip(struct archive **zip)
{
    archive_read_free(*zip);
}

#define autozip __attribute__((cleanup(close_zip)))

static struct archive *open_zip(struct span bytes)
{
    struct archive *zip = must(archive_read_new());
    archive_read_support_format_zip(zip);
    archive_read_open_memory(zip, bytes.data, bytes.size);
    return zip;
}

/* Goes to the next member, and returns its name; NULL if there is none. */
static const char *next_member(struct search *search, struct archive *zip)
{
    struct archive_entry *entry;
    int status = *search->scanner->is_late ? ARCHIVE_EOF : archive_read_next_header(zip, &entry);
    if (status == ARCHIVE_OK || status == ARCHIVE_WARN)
        return archive_entry_pathname(entry) ?: "?";
    if (status != ARCHIVE_EOF)
        search->document->gap = "unreadable";
    return NULL;
}

/* The size that an archive claims for a member is not believed. */
static void unpack_member(struct search *search, struct archive *zip, struct buffer *out)
{
    la_ssize_t size = 1;
    while (size > 0 && out->size < MEMBER_MAX_SIZE && search->unpacked < MAX_UNPACKED) {
        size = archive_read_data(zip, buffer_reserve(out, READ_SIZE), READ_SIZE);
        out->size += (size_t)MAX(size, 0);
        search->unpacked += (size_t)MAX(size, 0);
    }
    if (size != 0)
        search->document->gap = size < 0 ? "unreadable" : "too_large";
}

/* A workbook's strings may come after its sheets. */
static void read_shared_strings(struct search *search, struct span bytes,
                                struct shared_strings *strings)
{
    autozip struct archive *zip = open_zip(bytes);
    autobuffer struct buffer xml = {0};
    const char *name;
    while ((name = next_member(search, zip)) && strcmp(name, SHARED_STRINGS) != 0)
        continue;
    if (name)
        unpack_member(search, zip, &xml);
    office_read_strings(span_of(&xml), strings);
}

/* `outer` is the name of the member that these bytes are; NULL for the input itself. */
static void search_file(struct search *search, struct span bytes, const char *name,
                        const char *outer, unsigned depth)
{
    if (!begins_with(bytes, "PK\3\4")) {
        search_plain_file(search, bytes, name, outer);
        return;
    }
    if (depth == MAX_ARCHIVE_DEPTH) {
        search->document->gap = "too_large";
        return;
    }
    __attribute__((cleanup(office_free_strings))) struct shared_strings strings = {0};
    read_shared_strings(search, bytes, &strings);
    autozip struct archive *zip = open_zip(bytes);
    while ((name = next_member(search, zip))) {
        autobuffer struct buffer contents = {0};
        char member[MAX_MEMBER_NAME];
        snprintf(member, sizeof member, "%s%s%s", outer ?: "", outer ? "/" : "", name);
        unpack_member(search, zip, &contents);
        if (is_like("@(xl|word|ppt)/*.@(xml|rels)", name))
            search_office_xml(search, span_of(&contents), &strings, name, member);
        else
            search_file(search, span_of(&contents), name, member, depth + 1);
    }
    /* The members' names, comments, and whatever follows a damaged archive. */
    search_text(search, bytes, FORM_MARKUP, outer);
}

void document_search(const struct scanner *scanner, const char *name, struct span bytes,
                     struct document *document)
{
    search_file(&(struct search){scanner, document}, bytes, name, NULL, 0);
}
