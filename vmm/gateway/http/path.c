#include "gateway/http/path.h"

#include <ctype.h>
#include <string.h>

#include "base/buffer.h"
#include "gateway/http/escape.h"

#define MAX_DECODINGS 3 /* each server in a chain may decode once more */

/* Undoes one layer of percent-encoding in place, and returns the new size. */
static size_t percent_decode(char *path, size_t size)
{
    size_t kept = 0;
    for (size_t i = 0; i < size; i++) {
        int byte = escape_read_percent(path + i, size - i);
        path[kept++] = (char)(byte < 0 ? path[i] : byte);
        i += byte < 0 ? 0 : 2;
    }
    path[kept] = 0;
    return kept;
}

/* For some servers a control character ends a path early, and overlong UTF-8 or %uXXXX can spell a
 * dot or a slash. */
static bool has_unsafe_bytes(const char *path, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        uint8_t c = (uint8_t)path[i], next = (uint8_t)path[i + 1];
        bool overlong = c == 0xc0 || c == 0xc1 || (c == 0xe0 && next < 0xa0) ||
                        (c == 0xf0 && next < 0x90) || c >= 0xf8;
        if (c < ' ' || overlong || (c == '%' && tolower(next) == 'u'))
            return true;
    }
    return false;
}

/* Windows takes a backslash for a slash and ignores trailing dots and spaces; Java drops what
 * follows a semicolon; and a path that is parsed again may end at a decoded ? or #. */
static bool has_parent_segment(const char *path)
{
    for (const char *dots = path; (dots = strstr(dots, ".."));) {
        bool starts_segment = dots == path || dots[-1] == '/' || dots[-1] == '\\';
        dots += strspn(dots, ". ");
        if (starts_segment && (!*dots || strchr("/\\;?#", *dots)))
            return true;
    }
    return false;
}

bool path_is_within(const char *path, const char *prefix)
{
    size_t size = strcspn(path, "?"), length = strlen(prefix);
    if (length == 0 || length > size || memcmp(path, prefix, length) != 0)
        return false;
    if (length < size && prefix[length - 1] != '/' && path[length] != '/')
        return false;

    autobuffer struct buffer copy = {0};
    char *decoded = memcpy(buffer_reserve(&copy, size + 1), path, size);
    for (int round = 0; round <= MAX_DECODINGS; round++) {
        size_t before = size;
        size = percent_decode(decoded, size);
        if (size == before)
            return !has_unsafe_bytes(decoded, size) && !has_parent_segment(decoded);
    }
    return false;
}
