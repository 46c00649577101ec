/* Base64, by the two functions of OpenSSL that work without its being initialised. */
#pragma once

#include <openssl/evp.h>
#include <string.h>

#include "base/buffer.h"

/* Both leave a terminator after what they append. */

static inline void base64_encode(struct buffer *out, const char *data, size_t size)
{
    unsigned char *room = (unsigned char *)buffer_reserve(out, (size + 2) / 3 * 4 + 1);
    out->size += (size_t)EVP_EncodeBlock(room, (const unsigned char *)data, (int)size);
}

/* False unless `text` is the encoding of a string. */
static inline bool base64_decode(struct buffer *out, const char *text)
{
    size_t size = strlen(text);
    char *room = buffer_reserve(out, size + 1);
    int decoded = EVP_DecodeBlock((unsigned char *)room, (const unsigned char *)text, (int)size);
    if (decoded < 0)
        return false;
    /* Each sign of padding has come out as a zero. */
    room[decoded] = 0;
    size_t length = strlen(room);
    out->size += length;
    return length + size - strcspn(text, "=") == (size_t)decoded;
}
