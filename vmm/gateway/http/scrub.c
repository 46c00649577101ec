#include "gateway/http/scrub.h"

#include <string.h>

#include "gateway/base64.h"

#define MASK '*'
#define MIN_ENCODED 6 /* anything shorter would be found by chance */

void scrub_add(struct scrubber *scrubber, const char *text, size_t size)
{
    if (size == 0)
        return;
    buffer_append(&scrubber->needles, text, size);
    buffer_append(&scrubber->needles, "", 1);
}

void scrub_add_encoded(struct scrubber *scrubber, const char *value)
{
    size_t size = strlen(value);
    scrub_add(scrubber, value, size);
    for (size_t offset = 0; offset < 3; offset++) {
        autobuffer struct buffer shifted = {0}, encoded = {0};
        buffer_append(&shifted, "  ", offset);
        buffer_append(&shifted, value, size);
        base64_encode(&encoded, buffer_data(&shifted), shifted.size);
        /* The digits, of 6 bits each, that owe nothing to the value's neighbours. */
        size_t first = (8 * offset + 5) / 6, end = 8 * shifted.size / 6;
        if (end >= first + MIN_ENCODED)
            scrub_add(scrubber, buffer_data(&encoded) + first, end - first);
    }
}

/* How many bytes at the end of `data` could be the start of `needle`. */
static size_t overlap(const char *data, size_t size, const char *needle, size_t length)
{
    size_t count = MIN(size, length - 1);
    while (count > 0 && memcmp(data + size - count, needle, count) != 0)
        count--;
    return count;
}

void scrub_pass(struct scrubber *scrubber, const struct buffer *piece, bool last,
                struct buffer *out)
{
    buffer_append(&scrubber->held, buffer_data(piece), piece->size);
    const char *data = buffer_data(&scrubber->held);
    const char *needles = buffer_data(&scrubber->needles), *end = needles + scrubber->needles.size;
    size_t size = scrubber->held.size, safe = size;
    for (const char *needle = needles; needle < end && !last; needle += strlen(needle) + 1) {
        size_t doubtful = overlap(data, size, needle, strlen(needle));
        safe = MIN(safe, size - doubtful);
    }

    /* The search is in the original and the masks go on the copy, since needles may overlap. */
    char *copy = memcpy(buffer_reserve(out, safe), data, safe);
    size_t masked = scrubber->held_masked;
    memset(copy, MASK, MIN(masked, safe));
    for (const char *needle = needles; needle < end; needle += strlen(needle) + 1) {
        size_t length = strlen(needle);
        for (size_t at = 0; at < safe; at++) {
            const char *found = memmem(data + at, size - at, needle, length);
            if (!found || found >= data + safe)
                break;
            at = (size_t)(found - data);
            memset(copy + at, MASK, MIN(length, safe - at));
            masked = MAX(masked, at + length);
        }
    }
    out->size += safe;
    scrubber->held_masked = masked - MIN(masked, safe);
    buffer_consume(&scrubber->held, safe);
}

void scrub_free(struct scrubber *scrubber)
{
    buffer_free(&scrubber->needles);
    buffer_free(&scrubber->held);
    scrubber->held_masked = 0;
}
