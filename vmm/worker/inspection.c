#include "worker/inspection.h"

#include <stdio.h>

#include "worker/send.h"

void inspection_begin(struct inspection *inspection, const struct matcher *decoys, bool is_markup)
{
    *inspection = (struct inspection){decoys, is_markup};
}

void inspection_feed(struct inspection *inspection, const char *data, size_t size)
{
    if (inspection->decoys)
        inspection->found |= matcher_find(inspection->decoys, &inspection->match_state, data, size);
    if (inspection->is_markup)
        markup_scan(&inspection->markup, data, size);
}

void inspection_end(struct inspection *inspection, const char *path)
{
    if (inspection->found || *inspection->markup.url) {
        char text[MESSAGE_MAX_DATA];
        int size = snprintf(text, sizeof text, "%.1000s%c%s", path, '\0', inspection->markup.url);
        send_to_broker(&(struct message){MESSAGE_LEAK, .decoys = inspection->found}, text,
                       (size_t)size);
    }
    inspection_begin(inspection, NULL, false);
}
