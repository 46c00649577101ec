#include "gateway/http/scrub.h"

#include <string.h>

#include "base/base64.h"

#define MASK '*'
#define MIN_DIGITS 6 /* fewer base64 digits would be found by chance */

/* The bytes that one call of scrub_pass() passes on. The search reads the original and the masks
 * go on the copy, because matches may overlap. */
struct release {
    const char *original;
    char *copy;
    size_t size;
    size_t masked; /* the end of the last match that begins in these bytes; it may lie past them */
};

static void add_pattern(struct scrubber *scrubber, struct pattern pattern)
{
    scrubber->patterns =
        must(reallocarray(scrubber->patterns, scrubber->pattern_count + 1, sizeof pattern));
    scrubber->patterns[scrubber->pattern_count++] = pattern;
    scrubber->span = MAX(scrubber->span, pattern_span(&pattern));
}

void scrub_add(struct scrubber *scrubber, const char *text)
{
    struct pattern pattern;
    pattern_open(&pattern, text, strlen(text));
    add_pattern(scrubber, pattern);
}

/* A digit holds six bits. One at either end may mix bits of the value with its neighbour's, so
 * it is masked whatever it is. */
static void add_base64(struct scrubber *scrubber, const char *value, size_t offset)
{
    autobuffer struct buffer shifted = {0}, encoded = {0};
    buffer_append(&shifted, "  ", offset);
    buffer_append(&shifted, value, strlen(value));
    base64_encode(&encoded, buffer_data(&shifted), shifted.size);

    char *digits = buffer_data(&encoded);
    size_t first_bit = 8 * offset, end_bit = 8 * shifted.size;
    size_t first = first_bit / 6, end = (end_bit + 5) / 6;
    if (end_bit / 6 < (first_bit + 5) / 6 + MIN_DIGITS)
        return;
    if (first_bit % 6)
        digits[first] = '?';
    if (end_bit % 6)
        digits[end - 1] = '?';
    struct pattern pattern;
    pattern_open_base64(&pattern, digits + first, end - first);
    add_pattern(scrubber, pattern);
}

void scrub_add_secret(struct scrubber *scrubber, const char *value)
{
    scrub_add(scrubber, value);
    for (size_t offset = 0; offset < 3; offset++)
        add_base64(scrubber, value, offset);
}

/* How many of the held bytes can be passed on, now that the last `fresh` of them have arrived. Any
 * match that begins in those is there in full. Waiting for two spans of a line, where one would
 * do, keeps a reply in tiny pieces from being searched again for each. */
static size_t count_decided(const struct scrubber *scrubber, size_t fresh)
{
    const char *data = buffer_data(&scrubber->held);
    size_t size = scrubber->held.size, window = 2 * scrubber->span;
    for (size_t end = size; size - end < MIN(fresh, window); end--) {
        if (pattern_never_spans(data[end - 1]))
            return end;
    }
    return size >= window ? size - scrubber->span : 0;
}

/* A match that begins in the bytes that stay held is found again by the next call. */
static void mask(void *owner, const char *start, const char *end)
{
    struct release *release = owner;
    size_t from = (size_t)(start - release->original), to = (size_t)(end - release->original);
    if (from >= release->size)
        return;
    memset(release->copy + from, MASK, MIN(to, release->size) - from);
    release->masked = MAX(release->masked, to);
}

void scrub_pass(struct scrubber *scrubber, const struct buffer *piece, bool last,
                struct buffer *out)
{
    struct buffer *held = &scrubber->held;
    buffer_append(held, buffer_data(piece), piece->size);
    size_t size = last ? held->size : count_decided(scrubber, piece->size);
    if (size == 0)
        return;

    struct release release = {buffer_data(held), buffer_reserve(out, size), size};
    memcpy(release.copy, release.original, size);
    mask(&release, release.original, release.original + scrubber->held_masked);
    for (size_t i = 0; i < scrubber->pattern_count; i++)
        pattern_search(&scrubber->patterns[i], release.original, held->size, mask, &release);
    out->size += size;
    scrubber->held_masked = release.masked - MIN(release.masked, size);
    buffer_consume(held, size);
}

void scrub_free(struct scrubber *scrubber)
{
    for (size_t i = 0; i < scrubber->pattern_count; i++)
        pattern_close(&scrubber->patterns[i]);
    free(scrubber->patterns);
    buffer_free(&scrubber->held);
    *scrubber = (struct scrubber){0};
}
