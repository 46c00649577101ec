#include "tests/unit/support/told.h"

#include <string.h>

#include "tests/unit/support/require.h"

static struct buffer record;

void tell(const struct message *message, const void *data, size_t size)
{
    require(size <= MESSAGE_MAX_DATA);
    const struct told told = {*message, must(calloc(1, size + 1)), size};
    if (size > 0)
        memcpy(told.data, data, size);
    buffer_append(&record, &told, sizeof told);
}

size_t told_count(void)
{
    return record.size / sizeof(struct told);
}

const struct told *told_at(size_t index)
{
    require(index < told_count());
    return (const struct told *)buffer_data(&record) + index;
}

void told_forget(void)
{
    for (size_t i = 0; i < told_count(); i++)
        free(told_at(i)->data);
    buffer_free(&record);
}
