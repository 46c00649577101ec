#include "base/base64.h"

#include <nettle/base64.h>

void base64_encode(struct buffer *out, const void *data, size_t size)
{
    size_t length = BASE64_ENCODE_RAW_LENGTH(size);
    char *text = buffer_reserve(out, length + 1);
    base64_encode_raw(text, size, data);
    text[length] = '\0';
    out->size += length;
}

bool base64_decode(struct buffer *out, const char *text, size_t size)
{
    size_t length = BASE64_DECODE_LENGTH(size);
    uint8_t *data = (uint8_t *)buffer_reserve(out, length + 1);
    struct base64_decode_ctx decoder;
    base64_decode_init(&decoder);
    bool valid = base64_decode_update(&decoder, &length, data, size, text);
    length = valid ? length : 0;
    data[length] = '\0';
    out->size += length;
    return valid;
}
