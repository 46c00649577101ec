#include "proto/frame.h"

#include <string.h>

void frame_encode(void *out, enum frame_type type, uint32_t operation, unsigned stream, size_t size)
{
    const struct frame frame = {(uint32_t)size, operation, (uint16_t)type, (uint16_t)stream};
    memcpy(out, &frame, sizeof frame);
}

enum frame_status frame_decode(const void *data, size_t size, struct frame *frame)
{
    if (size < sizeof *frame)
        return FRAME_PARTIAL;
    memcpy(frame, data, sizeof *frame);
    if (frame->size > FRAME_MAX_PAYLOAD)
        return FRAME_OVERSIZED;
    return size - sizeof *frame < frame->size ? FRAME_PARTIAL : FRAME_WHOLE;
}

bool frame_unpack(const struct frame *frame, const void *payload, void *out, size_t size)
{
    if (frame->size != size)
        return false;
    memcpy(out, payload, size);
    return true;
}
