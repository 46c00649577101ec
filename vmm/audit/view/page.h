/* Writing an HTML page that loads nothing and runs nothing. Markup comes only from literals
 * in the program; all else goes through these functions, and so stays text. */
#pragma once

#include <stdio.h>

#include "audit/view/event_format.h"

/* Everything up to the content, and everything after it. */
void page_begin(FILE *out, const char *title);
void page_end(FILE *out);

/* Control characters are shown as \xNN, as on a terminal. Not for the values of attributes. */
void page_bytes(FILE *out, const char *data, size_t size);
void page_text(FILE *out, const char *text);

/* Text, between two pieces of markup. */
void page_wrap(FILE *out, const char *before, const char *text, const char *after);

/* The same for a pattern of format_pattern(). If that yields nothing, nothing is written. */
void page_format(FILE *out, const char *before, const char *pattern, const json_t *object,
                 const char *after);

/* Source code, with numbered lines. */
void page_code(FILE *out, const char *data, size_t size);
