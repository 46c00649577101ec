/* Turns the XML in docx and xlsx files (ECMA-376) into what a reader of the document sees. A word
 * may be split among several elements there, and a sheet has only the numbers of its strings. */
#pragma once

#include "origin/span.h"

/* The most of one member of an archive that is searched, and the most text that is made of it. */
#define MEMBER_MAX_SIZE (32 * MIB)

/* A workbook's table of strings. A zeroed one is empty. */
struct shared_strings {
    struct buffer text;
    struct buffer ends; /* of size_t */
};

/* XML that is damaged or cut off gives the text up to that place. */
void office_read_strings(struct span xml, struct shared_strings *strings);
void office_free_strings(struct shared_strings *strings);

/* Appends a sheet as CSV with commas, and with each of its rows on the line of that number. */
void office_read_sheet(struct span xml, const struct shared_strings *strings, struct buffer *out);

/* Appends the text of any other XML, with a line for each paragraph. */
void office_read_paragraphs(struct span xml, struct buffer *out);
