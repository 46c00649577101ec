/* Finds, in a stream of HTML, SVG or Markdown, the first remote URL that a browser would load
 * without a click. When in doubt it reports one: in a script, every URL counts. */
#pragma once

#include "base/util.h"

#define MARKUP_MAX_URL 200

/* The scanner's state, which begins zeroed. */
struct markup {
    bool is_script; /* the owner sets this if the whole stream is a script */
    enum {
        IN_TEXT,
        IN_TAG_NAME,
        IN_TAG,
        BEFORE_VALUE,
        IN_VALUE
    } state;
    char tag[16], attribute[24], quote;
    bool attribute_ended, in_script, in_style, in_image, has_image;
    char entity[12];
    char recent[24]; /* the latest characters, in lower case, without spaces and quotes */
    char url[MARKUP_MAX_URL + 1]; /* empty until one is found */
    bool url_ended;
};

/* Whether a browser or a viewer would render a file of this name. */
bool markup_is_rendered(const char *path);

void markup_scan(struct markup *markup, const char *data, size_t size);
