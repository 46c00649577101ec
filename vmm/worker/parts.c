#include "worker/parts.h"

#include <string.h>

#include "worker/entries.h"
#include "worker/inspection.h"
#include "worker/json_form.h"
#include "worker/send.h"

#define MAX_GATHERED (32 * MIB)

/* Parts that have a structure are gathered, up to this size, and decoded at their end. The others
 * are text or pictures, and pass through a piece at a time. */
static const size_t gathered_sizes[PART_KINDS] = {
    [PART_ERROR] = RESULTS_MAX_EXCEPTION,
    [PART_STARTED] = sizeof(int32_t),
    [PART_ENTRIES] = BUILTIN_MAX_LISTING,
    [PART_DONE] = sizeof(struct part_done),
    [PART_JSON] = RESULTS_MAX_JSON,
    [PART_DATA] = RESULTS_MAX_JSON,
    [PART_CHART] = RESULTS_MAX_JSON,
    [PART_EXTRA] = RESULTS_MAX_JSON,
    [PART_USAGE] = sizeof(struct builtin_usage),
};

/* The room that all processes have reserved for gathering. */
static size_t reserved_in_all;
static size_t unfinished_in_all; /* how many processes are in the middle of a part */

struct parts {
    uint32_t operation;
    const struct matcher *decoys;
    uint64_t count, bytes;
    size_t values; /* of JSON */
    bool cut_short;

    /* The current part. */
    struct part_header header;
    size_t header_size; /* how much of the header has come */
    size_t left;        /* how many of its bytes have not */
    struct inspection inspection;
    struct buffer gathered;
    size_t reserved;
};

/* Sends `size` bytes that start at `offset` within a part. */
static void send_bytes(const struct parts *parts, struct part part, size_t offset, const char *data,
                       size_t size)
{
    size_t sent = 0;
    do {
        size_t piece = MIN(size - sent, MESSAGE_MAX_DATA);
        part.begins = offset + sent == 0;
        send_to_broker(&(struct message){MESSAGE_PART, parts->operation, .part = part}, data + sent,
                       piece);
        sent += piece;
    } while (sent < size);
}

/* The broker gets exactly three strings, whatever the task has written. */
static void send_exception(struct parts *parts)
{
    struct buffer *text = &parts->gathered;
    size_t size = 0;
    buffer_append(text, "\0\0", 3);
    for (int i = 0; i < 3; i++)
        size += strlen(buffer_data(text) + size) + 1;
    send_bytes(parts, (struct part){PART_ERROR, (uint32_t)size}, 0, buffer_data(text), size);
}

static bool is_json(uint32_t kind)
{
    enum form form = form_of_part(kind);
    return form < FORMS && forms[form].syntax == SYNTAX_JSON;
}

static void send_json(struct parts *parts)
{
    struct buffer *text = &parts->gathered;
    if (!json_form_rewrite(text, &parts->values))
        return;
    inspection_feed(&parts->inspection, buffer_data(text), text->size);
    send_bytes(parts, (struct part){parts->header.kind, (uint32_t)text->size}, 0, buffer_data(text),
               text->size);
}

static void decode(struct parts *parts)
{
    const char *data = buffer_data(&parts->gathered);
    size_t size = parts->gathered.size;
    struct part part = {parts->header.kind};
    bool is_whole = size == parts->header.size;
    if (part.kind == PART_ERROR) {
        send_exception(parts);
    } else if (part.kind == PART_DONE) {
        memcpy(&part.done, data, size);
        send_bytes(parts, part, 0, "", 0);
        parts->count = parts->bytes = parts->values = 0;
    } else if (part.kind == PART_STARTED && is_whole && size == sizeof part.pid) {
        memcpy(&part.pid, data, size);
        send_bytes(parts, part, 0, "", 0);
    } else if (part.kind == PART_USAGE && is_whole && size == sizeof part.usage) {
        memcpy(&part.usage, data, size);
        send_bytes(parts, part, 0, "", 0);
    } else if (part.kind == PART_ENTRIES && is_whole) {
        entries_decode(parts->operation, data, size);
        parts->count = parts->bytes = 0; /* a watcher never ends; the broker limits other jobs */
    } else if (is_json(part.kind) && is_whole) {
        send_json(parts);
    }
}

static void end_part(struct parts *parts)
{
    inspection_end(&parts->inspection, "");
    buffer_free(&parts->gathered);
    reserved_in_all -= parts->reserved;
    parts->reserved = 0;
}

static void take_bytes(struct parts *parts, const char *data, size_t size)
{
    const struct part_header *header = &parts->header;
    size_t offset = header->size - parts->left;
    bool gathers = gathered_sizes[header->kind] > 0;
    if (!is_json(header->kind))
        inspection_feed(&parts->inspection, data, size);
    parts->left -= size;
    if (gathers)
        buffer_append(&parts->gathered, data, MIN(size, parts->reserved - parts->gathered.size));
    else
        send_bytes(parts, (struct part){header->kind, header->size}, offset, data, size);
    if (parts->left > 0)
        return;
    if (gathers)
        decode(parts);
    end_part(parts);
}

static void begin_part(struct parts *parts)
{
    const struct part_header *header = &parts->header;
    parts->bytes += header->size;
    parts->cut_short = header->kind >= PART_KINDS || ++parts->count > RESULTS_MAX_PARTS ||
                       parts->bytes > RESULTS_MAX_BYTES;
    if (parts->cut_short)
        return;
    enum form form = form_of_part(header->kind);
    enum form_activity activity = form < FORMS ? forms[form].activity : PASSIVE;
    inspection_begin(&parts->inspection, parts->decoys, activity != PASSIVE);
    parts->inspection.markup.is_script = activity == ACTIVE_SCRIPT;
    parts->left = header->size;
    parts->reserved = MIN(header->size, gathered_sizes[header->kind]);
    if (reserved_in_all + parts->reserved > MAX_GATHERED)
        parts->reserved = MIN(parts->reserved, RESULTS_BRIEF_EXCEPTION);
    reserved_in_all += parts->reserved;
    if (header->size == 0)
        take_bytes(parts, "", 0);
}

static bool is_unfinished(const struct parts *parts)
{
    return !parts->cut_short && (parts->left > 0 || parts->header_size > 0);
}

bool parts_are_whole(void)
{
    return unfinished_in_all == 0;
}

static bool parts_write(void *owner, const char *data, size_t size)
{
    struct parts *parts = owner;
    unfinished_in_all -= is_unfinished(parts);
    for (size_t taken; size > 0 && !parts->cut_short; data += taken, size -= taken) {
        if (parts->left > 0) {
            taken = MIN(size, parts->left);
            take_bytes(parts, data, taken);
            continue;
        }
        taken = MIN(size, sizeof parts->header - parts->header_size);
        memcpy((char *)&parts->header + parts->header_size, data, taken);
        parts->header_size = (parts->header_size + taken) % sizeof parts->header;
        if (parts->header_size == 0)
            begin_part(parts);
    }
    unfinished_in_all += is_unfinished(parts);
    /* The rest is dropped and not refused, or the cell would fail on writing it. */
    return true;
}

static void parts_closed(void *owner)
{
    struct parts *parts = owner;
    bool cut_short = parts->cut_short || is_unfinished(parts);
    unfinished_in_all -= is_unfinished(parts);
    end_part(parts);
    send_to_broker(&(struct message){MESSAGE_PARTS_END, parts->operation, .cut_short = cut_short},
                   NULL, 0);
    free(parts);
}

void parts_attach(struct link *link, uint32_t operation, const struct matcher *decoys)
{
    static const struct endpoint endpoint = {.write = parts_write, .closed = parts_closed};
    struct parts *parts = must(malloc(sizeof *parts));
    *parts = (struct parts){operation, decoys};
    link_attach(link, operation, STREAM_RESULTS, &endpoint, parts);
}
