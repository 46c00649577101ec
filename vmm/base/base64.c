#include "base/base64.h"

#include <nettle/base64.h>

#include "base/fiber.h"

#define DECODE_STEP (256 * KIB)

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
    size_t length = 0;
    uint8_t *data = (uint8_t *)buffer_reserve(out, BASE64_DECODE_LENGTH(size) + 1);
    struct base64_decode_ctx decoder;
    base64_decode_init(&decoder);
    bool valid = true;
    for (size_t done = 0; valid && done < size; done += DECODE_STEP) {
        /* Nettle 4 reads the room from `piece`, before it stores the length there. */
        size_t step = MIN(size - done, DECODE_STEP), piece = BASE64_DECODE_LENGTH(step);
        if (done > 0)
            fiber_yield();
        valid = base64_decode_update(&decoder, &piece, data + length, step, text + done);
        length += piece;
    }
    /* The padding may be missing, but one letter alone is no byte. */
    valid = valid && decoder.bits < 6;
    length = valid ? length : 0;
    data[length] = '\0';
    out->size += length;
    return valid;
}
