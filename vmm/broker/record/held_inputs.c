#include "broker/record/held_inputs.h"

#include <string.h>

#include "base/file/io.h"

void held_inputs_add(struct buffer *held, struct origin_item item, const char *data)
{
    if (item.size == 0 || item.size > HELD_INPUTS_MAX)
        return;
    for (struct origin_item oldest; held->size + item.size > HELD_INPUTS_MAX;) {
        memcpy(&oldest, buffer_data(held), sizeof oldest);
        buffer_consume(held, sizeof oldest + oldest.size);
    }
    buffer_append(held, &item, sizeof item);
    buffer_append(held, data, item.size);
}

void held_inputs_load(struct buffer *held, int fd)
{
    autobuffer struct buffer data = {0};
    struct origin_item item;
    for (uint64_t at = 0;
         io_read_at(fd, &item, sizeof item, at) && item.size <= HELD_INPUTS_MAX &&
         io_read_at(fd, buffer_reserve(&data, item.size), item.size, at + sizeof item);
         at += sizeof item + item.size)
        held_inputs_add(held, item, buffer_data(&data));
}
