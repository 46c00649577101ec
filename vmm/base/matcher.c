#include "base/matcher.h"

#include <string.h>

#include "base/base64.h"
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

void matcher_add(struct matcher *matcher, const char *token)
{
    __auto_type forms = matcher->forms[matcher->count++];
    fold(forms[0], token, TOKEN_SIZE);
    text_hex(forms[1], (const uint8_t *)token, TOKEN_SIZE);
    /* Wherever the token stands, base64's groups of three begin at one of its first three bytes. */
    for (size_t skipped = 0; skipped < 3; skipped++) {
        autobuffer struct buffer text = {0};
        base64_encode(&text, token + skipped, TOKEN_SIZE - 3);
        fold(forms[2 + skipped], buffer_data(&text), text.size);
    }
}

uint32_t matcher_find(const struct matcher *matcher, struct match_state *match_state,
                      const char *data, size_t size)
{
    uint32_t found = 0;
    for (size_t at = 0; matcher->count > 0 && at < size; at += PIECE) {
        char text[sizeof match_state->tail + PIECE];
        memcpy(text, match_state->tail, match_state->size);
        size_t length =
            match_state->size + fold(text + match_state->size, data + at, MIN(size - at, PIECE));
        for (size_t i = 0; i < matcher->count; i++)
            for (size_t form = 0; form < TOKEN_FORMS; form++)
                if (memmem(text, length, matcher->forms[i][form], strlen(matcher->forms[i][form])))
                    found |= BIT(i);
        match_state->size = MIN(length, sizeof match_state->tail);
        memcpy(match_state->tail, text + length - match_state->size, match_state->size);
    }
    return found;
}
