#include "gateway/http/escape.h"

#include <ctype.h>

#define UNIT_SIZE 6 /* of \uXXXX */
#define HIGH_SURROGATE 0xd800
#define LOW_SURROGATE 0xdc00
#define SURROGATE_BITS 10

/* Returns -1 unless all the digits are hexadecimal. */
static int read_hex(const char *text, size_t digits)
{
    int value = 0;
    for (size_t i = 0; i < digits; i++) {
        int c = tolower((uint8_t)text[i]);
        if (!isxdigit(c))
            return -1;
        value = value << 4 | (isdigit(c) ? c - '0' : c - 'a' + 10);
    }
    return value;
}

int escape_read_percent(const char *text, size_t size)
{
    return size >= 3 && text[0] == '%' ? read_hex(text + 1, 2) : -1;
}

/* Returns the UTF-16 code unit that `text` begins with as \uXXXX, or -1. */
static int read_unit(const char *text, size_t size)
{
    return size >= UNIT_SIZE && text[0] == '\\' && text[1] == 'u' ? read_hex(text + 2, 4) : -1;
}

static bool is_surrogate(int unit, int first)
{
    return unit >= first && unit < first + (1 << SURROGATE_BITS);
}

static struct escape as_utf8(size_t size, int code)
{
    static const uint8_t leads[] = {0, 0x00, 0xc0, 0xe0, 0xf0};
    struct escape escape = {size, .count = 1 + (code >= 0x80) + (code >= 0x800) + (code > 0xffff)};
    for (size_t i = escape.count - 1; i > 0; i--, code >>= 6)
        escape.bytes[i] = 0x80 | (code & 0x3f);
    escape.bytes[0] = (uint8_t)(leads[escape.count] | code);
    return escape;
}

static size_t read_unicode(const char *text, size_t size, struct escape meanings[2])
{
    int unit = read_unit(text, size);
    if (unit < 0)
        return 0;
    int next = read_unit(text + UNIT_SIZE, size - UNIT_SIZE);
    if (is_surrogate(unit, HIGH_SURROGATE) && is_surrogate(next, LOW_SURROGATE)) {
        int code = 0x10000 + ((unit - HIGH_SURROGATE) << SURROGATE_BITS) + next - LOW_SURROGATE;
        meanings[0] = as_utf8(ESCAPE_MAX_SIZE, code);
        return 1;
    }
    meanings[0] = as_utf8(UNIT_SIZE, unit);
    meanings[1] = (struct escape){UNIT_SIZE, {(uint8_t)unit}, 1};
    return unit >= 0x80 && unit <= 0xff ? 2 : 1;
}

size_t escape_read(const char *text, size_t size, struct escape meanings[2])
{
    int byte = escape_read_percent(text, size);
    if (byte >= 0)
        meanings[0] = (struct escape){3, {(uint8_t)byte}, 1};
    else if (size >= 2 && text[0] == '\\' && (text[1] == '"' || text[1] == '\\' || text[1] == '/'))
        meanings[0] = (struct escape){2, {(uint8_t)text[1]}, 1};
    else
        return read_unicode(text, size, meanings);
    return 1;
}
