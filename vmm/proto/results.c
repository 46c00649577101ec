#include "proto/results.h"

const struct form_description forms[FORMS] = {
    [FORM_TEXT] = {"text", PART_VALUE},
    [FORM_HTML] = {"html", PART_HTML, SYNTAX_TEXT, ACTIVE_MARKUP},
    [FORM_PNG] = {"png", PART_PNG, SYNTAX_BINARY, PASSIVE, "\x89PNG\r\n\x1a\n"},
    [FORM_MARKDOWN] = {"markdown", PART_MARKDOWN, SYNTAX_TEXT, ACTIVE_MARKUP},
    [FORM_SVG] = {"svg", PART_SVG, SYNTAX_TEXT, ACTIVE_MARKUP},
    [FORM_JPEG] = {"jpeg", PART_JPEG, SYNTAX_BINARY, PASSIVE, "\xff\xd8\xff"},
    [FORM_PDF] = {"pdf", PART_PDF, SYNTAX_BINARY, ACTIVE_MARKUP, "%PDF-"},
    [FORM_LATEX] = {"latex", PART_LATEX},
    [FORM_JAVASCRIPT] = {"javascript", PART_JAVASCRIPT, SYNTAX_TEXT, ACTIVE_SCRIPT},
    [FORM_JSON] = {"json", PART_JSON, SYNTAX_JSON},
    [FORM_DATA] = {"data", PART_DATA, SYNTAX_JSON, PASSIVE, "{"},
    [FORM_CHART] = {"chart", PART_CHART, SYNTAX_JSON, PASSIVE, "{"},
    [FORM_EXTRA] = {"extra", PART_EXTRA, SYNTAX_JSON, ACTIVE_SCRIPT, "{"},
};

enum form form_of_part(uint32_t kind)
{
    enum form form = FORM_TEXT;
    while (kind != PART_FIGURE && form < FORMS && forms[form].part != kind)
        form++;
    return form;
}
