#include "base/text.h"

#include <stdarg.h>
#include <string.h>

#include "base/file/io.h"

/* The length of the character at `data`, or 0 if it is not valid UTF-8 (RFC 3629). */
static size_t decode(const char *data, size_t size, uint32_t *point)
{
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    const uint8_t *bytes = (const uint8_t *)data;
    *point = bytes[0];
    if (bytes[0] < 0x80)
        return 1;

    size_t length = (size_t)__builtin_clz(~((uint32_t)bytes[0] << 24));
    if (length < 2 || length > 4 || length > size)
        return 0;
    *point &= 0x7fU >> length;
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        *point = *point << 6 | (bytes[i] & 0x3f);
    }
    bool surrogate = *point >= 0xd800 && *point <= 0xdfff;
    return *point < least[length] || *point > 0x10ffff || surrogate ? 0 : length;
}

static bool is_control(uint32_t point)
{
    return point < 0x20 || (point >= 0x7f && point <= 0x9f) ||
           (point >= 0x2028 && point <= 0x202e) || (point >= 0x2066 && point <= 0x2069);
}

bool text_repair(struct buffer *out, const char *data, size_t size)
{
    size_t copied = 0;
    bool valid = true;
    for (size_t at = 0; at < size;) {
        uint32_t point;
        size_t length = decode(data + at, size - at, &point);
        if (length == 0) {
            buffer_append(out, data + copied, at - copied);
            buffer_append(out, "\xef\xbf\xbd", 3);
            copied = ++at;
            valid = false;
        }
        at += length;
    }
    buffer_append(out, data + copied, size - copied);
    return valid;
}

void text_escape(struct buffer *out, const char *data, size_t size)
{
    for (size_t at = 0; at < size;) {
        uint32_t point;
        size_t length = decode(data + at, size - at, &point);
        if (length > 0 && !is_control(point)) {
            buffer_append(out, data + at, length);
            at += length;
        } else {
            /* What is left of a longer character is invalid, and so is escaped in turn. */
            char escape[5];
            snprintf(escape, sizeof escape, "\\x%02x", (uint8_t)data[at++]);
            buffer_append(out, escape, 4);
        }
    }
}

bool text_has_controls(const char *data, size_t size)
{
    for (size_t at = 0; at < size;) {
        uint32_t point;
        size_t length = decode(data + at, size - at, &point);
        if (length > 0 && is_control(point))
            return true;
        at += MAX(length, 1);
    }
    return false;
}

void log_line(const char *format, ...)
{
    char text[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    autobuffer struct buffer line = {0};
    buffer_append(&line, "mvbox: ", strlen("mvbox: "));
    text_escape(&line, text, strlen(text));
    buffer_append(&line, "\n", 1);
    io_write_all(STDERR_FILENO, buffer_data(&line), line.size);
}

const char *text_size(char text[TEXT_SIZE_MAX], uint64_t bytes)
{
    static const char *const units[] = {"bytes", "KiB", "MiB", "GiB", "TiB"};
    size_t unit = 0;
    double value = (double)bytes;
    for (; value >= 1024 && unit + 1 < COUNT(units); unit++)
        value /= 1024;
    snprintf(text, TEXT_SIZE_MAX, "%.4g %s", value, units[unit]);
    return text;
}

void text_hex(char *text, const uint8_t *data, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        *text++ = "0123456789abcdef"[data[i] >> 4];
        *text++ = "0123456789abcdef"[data[i] & 0xf];
    }
    *text = '\0';
}

void text_skip_mark(struct buffer *text)
{
    if (text->size >= 3 && memcmp(buffer_data(text), "\xef\xbb\xbf", 3) == 0)
        buffer_consume(text, 3);
}

char *text_copy(const char *text, size_t size)
{
    return must(strndup(text, size));
}

bool text_is_within(const char *path, const char *top)
{
    size_t size = strlen(top);
    size -= size > 0 && top[size - 1] == '/';
    return strncmp(path, top, size) == 0 && (!path[size] || path[size] == '/');
}
