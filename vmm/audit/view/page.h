/* Writes an HTML page that loads nothing and runs nothing. Markup comes only from literals in the
 * program. Everything else goes through these functions, which escape it. */
#pragma once

#include <stdio.h>

#include "audit/view/event_format.h"

/* These write the markup that comes before the page's content, and after it. */
void page_begin(FILE *out, const char *kind, const char *name);
void page_end(FILE *out);

/* These write text, with control characters as \xNN. They are not safe for an attribute's value. */
void page_bytes(FILE *out, const char *data, size_t size);
void page_text(FILE *out, const char *text);

/* Writes text between two pieces of markup. */
void page_wrap(FILE *out, const char *before, const char *text, const char *after);

/* Writes a pattern of format_pattern() between two pieces of markup. If the pattern yields no text,
 * nothing is written. */
void page_format(FILE *out, const char *before, const char *pattern, const json_t *object,
                 const char *after);

/* Writes source code with numbered lines. */
void page_code(FILE *out, const char *data, size_t size);
