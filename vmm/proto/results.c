#include "proto/results.h"

const struct form_description forms[FORMS] = {
    [FORM_TEXT] = {"text", PART_VALUE},
    [FORM_HTML] = {"html", PART_HTML, .is_active = true},
    [FORM_PNG] = {"png", PART_PNG, "\x89PNG\r\n\x1a\n"},
};

enum form form_of_part(uint32_t kind)
{
    enum form form = FORM_TEXT;
    while (kind != PART_FIGURE && form < FORMS && forms[form].part != kind)
        form++;
    return form;
}
