#include "base/needles.h"

#include <nettle/base64.h>
#include <string.h>

#include "base/text.h"

#define PIECE 4096

/* Returns how many bytes it kept. */
static size_t fold(char *out, const char *data, size_t size)
{
    size_t kept = 0;
    for (size_t i = 0; i < size; i++) {
        char lower = (char)(data[i] | 0x20);
        if (data[i] >= '0' && data[i] <= '9')
            out[kept++] = data[i];
        else if (lower >= 'a' && lower <= 'z')
            out[kept++] = lower;
    }
    return kept;
}

void needles_add(struct needles *needles, const char *token)
{
    __auto_type forms = needles->forms[needles->count++];
    fold(forms[0], token, NEEDLE_SIZE);
    text_hex(forms[1], (const uint8_t *)token, NEEDLE_SIZE);
    /* Wherever the token stands, base64's groups of three begin at one of its first three bytes. */
    for (size_t skipped = 0; skipped < 3; skipped++) {
        char text[BASE64_ENCODE_RAW_LENGTH(NEEDLE_SIZE - 3)];
        base64_encode_raw(text, NEEDLE_SIZE - 3, (const uint8_t *)token + skipped);
        fold(forms[2 + skipped], text, sizeof text);
    }
}

uint32_t needles_find(const struct needles *needles, struct haystack *haystack, const char *data,
                      size_t size)
{
    uint32_t found = 0;
    for (size_t at = 0; needles->count > 0 && at < size; at += PIECE) {
        char text[sizeof haystack->tail + PIECE];
        memcpy(text, haystack->tail, haystack->size);
        size_t length =
            haystack->size + fold(text + haystack->size, data + at, MIN(size - at, PIECE));
        for (size_t i = 0; i < needles->count; i++)
            for (size_t form = 0; form < NEEDLE_FORMS; form++)
                if (memmem(text, length, needles->forms[i][form], strlen(needles->forms[i][form])))
                    found |= BIT(i);
        haystack->size = MIN(length, sizeof haystack->tail);
        memcpy(haystack->tail, text + length - haystack->size, haystack->size);
    }
    return found;
}
