#include "audit/events.h"

#include <time.h>

#include "base/timestamp.h"

const char *source_name(enum source source)
{
    return source == SOURCE_HOST ? "host" : "guest";
}

void events_listen(struct events *events, struct listener *listener)
{
    struct listener **place = &events->listeners;
    while (*place)
        place = &(*place)->next;
    listener->next = NULL;
    *place = listener;
}

static json_t *timestamp(void)
{
    struct tm date;
    int64_t now = timestamp_now();
    timestamp_split(now, &date);
    return json_sprintf("%04d-%02d-%02dT%02d:%02d:%02d.%06dZ", date.tm_year + 1900, date.tm_mon + 1,
                        date.tm_mday, date.tm_hour, date.tm_min, date.tm_sec, (int)(now % 1000000));
}

uint64_t events_raise(struct events *events, enum source source, const char *type, json_t *fields)
{
    uint64_t number = ++events->count;
    json_auto_t *event = must(json_pack("{s:I, s:o, s:s, s:s}", "seq", (json_int_t)number, "time",
                                        timestamp(), "source", source_name(source), "type", type));
    if (json_object_update_missing_new(event, must(fields)) < 0)
        abort();
    for (const struct listener *listener = events->listeners; listener; listener = listener->next)
        listener->on_event(listener->owner, event);
    return number;
}
