#include "tests/unit/support/sent.h"

#include <string.h>

#include "tests/unit/support/require.h"

static struct buffer record;

void send_to_broker(const struct message *message, const void *data, size_t size)
{
    require(size <= MESSAGE_MAX_DATA);
    const struct sent_message sent = {*message, must(calloc(1, size + 1)), size};
    if (size > 0)
        memcpy(sent.data, data, size);
    buffer_append(&record, &sent, sizeof sent);
}

size_t sent_count(void)
{
    return record.size / sizeof(struct sent_message);
}

const struct sent_message *sent_at(size_t index)
{
    require(index < sent_count());
    return (const struct sent_message *)buffer_data(&record) + index;
}

void sent_forget(void)
{
    for (size_t i = 0; i < sent_count(); i++)
        free(sent_at(i)->data);
    buffer_free(&record);
}
