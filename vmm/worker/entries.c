#include "worker/entries.h"

#include <limits.h>
#include <string.h>

#include "worker/send.h"

/* Returns where the next entry begins; 0 if the one at `at` is malformed. */
static size_t read_entry(const char *data, size_t size, size_t at, struct builtin_entry *entry)
{
    if (!range_within(at, sizeof *entry, size))
        return 0;
    memcpy(entry, data + at, sizeof *entry);
    at += sizeof *entry;
    size_t text_size = (size_t)entry->path_size + entry->target_size;
    bool valid = entry->path_size > 0 && MAX(entry->path_size, entry->target_size) <= PATH_MAX &&
                 entry->metadata_size <= METADATA_MAX_SIZE && entry->change < WATCHED_KINDS &&
                 range_within(at, text_size + entry->metadata_size, size) &&
                 !memchr(data + at, '\0', text_size);
    return valid ? at + text_size + entry->metadata_size : 0;
}

void entries_decode(uint32_t operation, const char *data, size_t size)
{
    struct message message = {MESSAGE_PART, operation, .part = {PART_ENTRY, .begins = true}};
    struct builtin_entry *entry = &message.part.entry;
    for (size_t at = 0; at < size;)
        if (!(at = read_entry(data, size, at, entry)))
            return;

    for (size_t at = 0; at < size;) {
        char text[2 * (PATH_MAX + 1) + METADATA_MAX_SIZE];
        const char *path = data + at + sizeof *entry;
        at = read_entry(data, size, at, entry);
        char *end = strings_add(text, path, entry->path_size);
        end = strings_add(end, path + entry->path_size, entry->target_size);
        end = mempcpy(end, data + at - entry->metadata_size, entry->metadata_size);
        message.part.size = (uint32_t)(end - text);
        send_to_broker(&message, text, message.part.size);
    }
    send_to_broker(
        &(struct message){MESSAGE_PART, operation, .part = {PART_ENTRIES, .begins = true}}, NULL,
        0);
}
