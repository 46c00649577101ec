#include "worker/witness_decode.h"

#include <string.h>

#include "worker/send.h"

static bool is_valid(const struct witness_record *record)
{
    return record->kind <= WITNESS_TALLY && record->path_size < WITNESS_MAX_PATH &&
           record->detail_size <= WITNESS_MAX_DETAIL &&
           (record->kind != WITNESS_TALLY ||
            record->detail_size == WITNESS_COUNTERS * sizeof(uint64_t));
}

static void send_record(const struct witness_record *record, const char *path)
{
    const char *detail = path + record->path_size;
    struct message message = {MESSAGE_WITNESS,
                              .witness = {record->kind, record->pid, record->number, record->cut}};
    char text[WITNESS_MAX_PATH + WITNESS_MAX_DETAIL + 1];
    char *end = strings_add(text, path, record->path_size);
    if (record->kind == WITNESS_TALLY)
        memcpy(message.witness.counters, detail, record->detail_size);
    else
        for (size_t at = 0; at < record->detail_size;) {
            const char *start = end;
            end = strings_add(end, detail + at, record->detail_size - at);
            at += (size_t)(end - start);
        }
    send_to_broker(&message, text, (size_t)(end - text));
}

bool witness_decode(const char *payload, size_t size, struct error *error)
{
    for (size_t at = 0; at < size;) {
        struct witness_record record = {0};
        memcpy(&record, payload + at, MIN(sizeof record, size - at));
        size_t whole = sizeof record + record.path_size + record.detail_size;
        if (!range_within(at, whole, size) || !is_valid(&record))
            return fail_as(error, ERROR_GUEST,
                           "the guest broke the protocol: a record of its witness is malformed");
        send_record(&record, payload + at + sizeof record);
        at += whole;
    }
    return true;
}
