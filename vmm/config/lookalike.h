/* Finds what copying from a web page, a chat or a word processor leaves in a file of settings. */
#pragma once

#include "base/util.h"

#define NO_BREAK_SPACE "\u00a0"

/* Looks at one line of UTF-8 `text`, counted from 1, up to its comment. Returns words such as "a
 * no-break space: type a plain space in its place", or NULL. */
const char *lookalike_find(const char *text, size_t line);
