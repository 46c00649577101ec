#include "worker/parts.h"

#include <string.h>

#include "proto/results.h"
#include "worker/inspection.h"
#include "worker/tell.h"

struct parts {
    uint32_t operation;
    const struct matcher *decoys;
    struct inspection inspection;
    struct part_header header;
    size_t header_size; /* how much of it has come */
    size_t left;        /* of the current part's bytes */
    uint64_t count, bytes;
    bool lasting, unannounced, cut_short;
};

static void pass_on(const struct parts *parts, bool begins, const char *data, size_t size)
{
    tell(&(struct message){MESSAGE_PART, parts->operation,
                           .part = {parts->header.kind, begins, parts->header.size}},
         data, size);
}

static size_t take_header(struct parts *parts, const char *data, size_t size)
{
    size_t taken = MIN(size, sizeof parts->header - parts->header_size);
    memcpy((char *)&parts->header + parts->header_size, data, taken);
    parts->header_size = (parts->header_size + taken) % sizeof parts->header;
    if (parts->header_size > 0)
        return taken;

    inspection_end(&parts->inspection, "");
    inspection_begin(&parts->inspection, parts->decoys, parts->header.kind == PART_HTML);
    parts->left = parts->header.size;
    parts->bytes += parts->header.size;
    parts->cut_short = parts->header.kind >= (parts->lasting ? PART_LASTING_KINDS : PART_KINDS) ||
                       ++parts->count > RESULTS_MAX_PARTS || parts->bytes > RESULTS_MAX_BYTES;
    /* Each message wakes the broker, which counts for a cell that takes no time. */
    parts->unannounced = parts->lasting && parts->left > 0;
    if (!parts->cut_short && !parts->unannounced)
        pass_on(parts, true, NULL, 0);
    if (parts->header.kind == PART_DONE)
        parts->count = parts->bytes = 0;
    return taken;
}

static bool parts_write(void *owner, const char *data, size_t size)
{
    struct parts *parts = owner;
    for (size_t taken; size > 0 && !parts->cut_short; data += taken, size -= taken) {
        if (parts->left == 0) {
            taken = take_header(parts, data, size);
            continue;
        }
        taken = MIN(MIN(size, parts->left), MESSAGE_MAX_DATA);
        inspection_feed(&parts->inspection, data, taken);
        pass_on(parts, parts->unannounced, data, taken);
        parts->unannounced = false;
        parts->left -= taken;
    }
    /* The rest is dropped and not refused, or the cell would fail on writing it. */
    return true;
}

static void parts_closed(void *owner)
{
    struct parts *parts = owner;
    struct message message = {MESSAGE_PARTS_END, parts->operation};
    message.parts_end.torn = !parts->cut_short && parts->left > 0;
    message.parts_end.cut_short = parts->cut_short || parts->left > 0 || parts->header_size > 0;
    inspection_end(&parts->inspection, "");
    tell(&message, NULL, 0);
    free(parts);
}

static void attach(struct link *link, uint32_t operation, const struct matcher *decoys,
                   bool lasting)
{
    static const struct endpoint endpoint = {.write = parts_write, .closed = parts_closed};
    struct parts *parts = must(malloc(sizeof *parts));
    *parts = (struct parts){operation, decoys, .lasting = lasting};
    link_attach(link, operation, STREAM_RESULTS, &endpoint, parts);
}

void parts_attach(struct link *link, uint32_t operation, const struct matcher *decoys)
{
    attach(link, operation, decoys, false);
}

void parts_attach_lasting(struct link *link, uint32_t operation, const struct matcher *decoys)
{
    attach(link, operation, decoys, true);
}
