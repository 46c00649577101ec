/* Searches one input, and says where in it each subject stands. The input may be a text in UTF-8 or
 * UTF-16, a table, or a zip archive, which xlsx and docx files are too. */
#pragma once

#include "origin/scan.h"

struct document {
    /* For each subject, NULL or a new object: "line" and "excerpt", and where they apply, "member",
     * "cell" and "encoding". */
    json_t *places[ORIGIN_MAX_SUBJECTS];
    const char *gap; /* why a part of it was not searched: "too_large" or "unreadable"; or NULL */
};

/* `document` is zeroed. `name` only tells a table from a text. */
void document_search(const struct scanner *scanner, const char *name, struct span bytes,
                     struct document *document);
