/* The search is the bit-parallel automaton known as Shift-And. Each offset in the text has a set of
 * positions: position k is in the set if the text before that offset ends with the pattern's first
 * k bytes. Each byte of the text, and each escape, leads from the set at its start to the set at
 * its end. A % or a backslash is read both as itself and as the start of an escape, so nothing that
 * is put before a secret can hide it. */
#include "gateway/http/pattern.h"

#include <ctype.h>
#include <string.h>

#include "gateway/http/escape.h"

#define WORD_BITS 64
#define NIBBLES 16
#define RING 16   /* how many offsets have their sets kept */
#define SCRATCH 3 /* the sets between the bytes that one escape stands for */
_Static_assert(RING > ESCAPE_MAX_SIZE, "the sets at both ends of an escape are kept");

enum direction {
    FORWARD,
    BACKWARD
};

struct search {
    const struct pattern *pattern;
    const char *text;
    size_t size;
    uint64_t *ring;    /* RING sets */
    uint64_t *scratch; /* SCRATCH sets */
};

static uint64_t *low_row(const struct pattern *pattern, uint8_t byte)
{
    return pattern->table + (byte % NIBBLES) * pattern->words;
}

static uint64_t *high_row(const struct pattern *pattern, uint8_t byte)
{
    return pattern->table + (NIBBLES + byte / NIBBLES) * pattern->words;
}

static void set_add(uint64_t *set, size_t position)
{
    set[position / WORD_BITS] |= UINT64_C(1) << position % WORD_BITS;
}

static bool set_has(const uint64_t *set, size_t position)
{
    return set[position / WORD_BITS] >> position % WORD_BITS & 1;
}

/* A position accepts each byte whose two halves it both accepts. Two bytes that are added for one
 * position must therefore share a half, or it would accept two more. */
static void accept_at(struct pattern *pattern, size_t position, uint8_t byte)
{
    set_add(low_row(pattern, byte), position);
    set_add(high_row(pattern, byte), position);
}

void pattern_open(struct pattern *pattern, const char *bytes, size_t length)
{
    *pattern = (struct pattern){length, length / WORD_BITS + 1};
    pattern->table = must(calloc(pattern->words, sizeof(uint64_t[2 * NIBBLES])));
    for (size_t i = 0; i < length; i++) {
        accept_at(pattern, i, (uint8_t)bytes[i]);
        if (bytes[i] == ' ')
            accept_at(pattern, i, '+');
    }
}

void pattern_open_base64(struct pattern *pattern, const char *digits, size_t length)
{
    pattern_open(pattern, digits, length);
    pattern->is_base64 = true;
    for (size_t i = 0; i < length; i++) {
        if (digits[i] == '+' || digits[i] == '/')
            accept_at(pattern, i, digits[i] == '+' ? '-' : '_');
        for (unsigned byte = 0; digits[i] == '?' && byte <= UINT8_MAX; byte++)
            accept_at(pattern, i, (uint8_t)byte);
    }
}

void pattern_close(struct pattern *pattern)
{
    free(pattern->table);
    *pattern = (struct pattern){0};
}

size_t pattern_span(const struct pattern *pattern)
{
    return ESCAPE_MAX_RATIO * pattern->length;
}

/* Adds to `to` the positions that `byte` leads to from those in `from`. */
static inline void step_byte(const struct pattern *pattern, enum direction direction, uint8_t byte,
                             const uint64_t *from, uint64_t *to)
{
    const uint64_t *low = low_row(pattern, byte), *high = high_row(pattern, byte);
    size_t words = pattern->words;
    uint64_t carry = 0;
    for (size_t i = 0; direction == FORWARD && i < words; i++) {
        uint64_t accepted = from[i] & low[i] & high[i];
        to[i] |= accepted << 1 | carry;
        carry = accepted >> (WORD_BITS - 1);
    }
    for (size_t i = words; direction == BACKWARD && i-- > 0;) {
        to[i] |= (from[i] >> 1 | carry) & low[i] & high[i];
        carry = from[i] << (WORD_BITS - 1);
    }
}

static uint64_t *set_at(const struct search *search, size_t offset)
{
    return search->ring + offset % RING * search->pattern->words;
}

/* Steps across the escape at `offset`, through one scratch set for each inner byte. */
static void step_escape(const struct search *search, enum direction direction, size_t offset,
                        const struct escape *escape)
{
    size_t words = search->pattern->words;
    uint64_t *before = set_at(search, offset), *after = set_at(search, offset + escape->size);
    uint64_t *from = direction == FORWARD ? before : after;
    memset(search->scratch, 0, (escape->count - 1) * words * sizeof *from);
    for (size_t i = 0; i < escape->count; i++) {
        uint64_t *last = direction == FORWARD ? after : before;
        uint64_t *to = i + 1 < escape->count ? search->scratch + i * words : last;
        uint8_t byte = escape->bytes[direction == FORWARD ? i : escape->count - 1 - i];
        step_byte(search->pattern, direction, byte, from, to);
        from = to;
    }
}

/* Steps across each reading of the text at `offset`. */
static inline void step_text(const struct search *search, enum direction direction, size_t offset)
{
    const char *text = search->text + offset;
    uint64_t *before = set_at(search, offset), *after = set_at(search, offset + 1);
    step_byte(search->pattern, direction, (uint8_t)*text, direction == FORWARD ? before : after,
              direction == FORWARD ? after : before);
    if (*text != '%' && *text != '\\')
        return;
    struct escape meanings[2];
    size_t count = escape_read(text, search->size - offset, meanings);
    for (size_t i = 0; i < count; i++)
        step_escape(search, direction, offset, &meanings[i]);
}

static struct search search_open(const struct pattern *pattern, const char *text, size_t size)
{
    uint64_t *sets = must(calloc(pattern->words, sizeof(uint64_t[RING + SCRATCH])));
    return (struct search){pattern, text, size, sets, sets + RING * pattern->words};
}

/* Runs the automaton backwards from the end of the text, where a match is known to end. */
static const char *find_start(const struct pattern *pattern, const char *text, size_t size)
{
    const struct search search = search_open(pattern, text, size);
    size_t start = size, earliest = size - MIN(size, pattern_span(pattern));
    set_add(set_at(&search, size), pattern->length);
    for (size_t offset = size; offset-- > earliest;) {
        memset(set_at(&search, offset), 0, pattern->words * sizeof(uint64_t));
        step_text(&search, BACKWARD, offset);
        if (set_has(set_at(&search, offset), 0))
            start = offset;
    }
    free(search.ring);
    return text + start;
}

static void search_run(const struct pattern *pattern, const char *text, size_t size,
                       void (*found)(void *owner, const char *start, const char *end), void *owner)
{
    const struct search search = search_open(pattern, text, size);
    for (size_t offset = 0; offset < size; offset++) {
        set_add(set_at(&search, offset), 0);
        step_text(&search, FORWARD, offset);
        memset(set_at(&search, offset), 0, pattern->words * sizeof(uint64_t));
        if (set_has(set_at(&search, offset + 1), pattern->length))
            found(owner, find_start(pattern, text, offset + 1), text + offset + 1);
    }
    free(search.ring);
}

/* Whether a byte could be part of a match of some pattern of this kind, escapes included. */
static bool may_hold(const struct pattern *pattern, char byte)
{
    if (!pattern->is_base64)
        return !pattern_never_spans(byte);
    return isalnum((uint8_t)byte) || byte == '+' || byte == '/' || byte == '-' || byte == '_' ||
           byte == '%' || byte == '\\';
}

/* Most texts have few runs that are long enough for a match. Each possible run is read from its
 * far end, so that one byte that does not belong rules all of it out. */
void pattern_search(const struct pattern *pattern, const char *text, size_t size,
                    void (*found)(void *owner, const char *start, const char *end), void *owner)
{
    for (size_t start = 0; pattern->length <= size - start;) {
        size_t end = start + pattern->length, back = end;
        while (back > start && may_hold(pattern, text[back - 1]))
            back--;
        if (back > start) {
            start = back;
            continue;
        }
        while (end < size && may_hold(pattern, text[end]))
            end++;
        search_run(pattern, text + start, end - start, found, owner);
        start = end;
    }
}
