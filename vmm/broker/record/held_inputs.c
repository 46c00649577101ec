#include "broker/record/held_inputs.h"

#include <string.h>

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
